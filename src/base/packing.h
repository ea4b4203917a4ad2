// Files that someone has compressed, to send or to keep.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PACKING_MAGIC_SIZE = 8 }; // enough to tell any of them

struct packing {
	const char *tool;   // takes -dc; NULL for an archive
	const char *advice; // "is compressed with xz: ..."
	bool by_systemd;    // it keeps cores so
};

// By a file's first bytes; NULL if it is not packed.
const struct packing *packing_of(const void *start, size_t size);
