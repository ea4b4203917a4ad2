// Reads only the pages that a process has in RAM. Reading any other would swap it in, or allocate
// it, or wait for a userfaultfd handler.
#pragma once

#include "target/target.h"

enum { RESIDENT_WINDOW = 256 * 1024 };

struct resident {
	struct target *target;
	int pagemap_fd;
	uint64_t page_size;
	uint64_t bytes_read;
};

bool resident_init(struct resident *ret, struct target *target); // sets errno on failure
void resident_deinit(struct resident *resident);

// The first resident address from start on. It may give up early, at one that is not, or at end.
uint64_t resident_skip(struct resident *resident, uint64_t start, uint64_t end);
// Reads up to the first page that is not resident, and returns the number of bytes.
size_t resident_read(struct resident *resident, uint64_t address, void *buffer, size_t size);
