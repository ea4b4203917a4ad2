// The bytes of a file in memory, safe to read even after someone truncates the file: what is gone
// reads as zeros.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// At least one zero comes after the image. Of a mapped file only the first page is writable, and
// the file itself is never changed.
struct image {
	char *bytes;
	size_t size;
};

// Both set errno on failure. The descriptor may be closed afterwards.
bool image_map(int fd, struct image *ret);
bool image_allocate(size_t size, struct image *ret); // zeroed
void image_deinit(struct image *image);		     // accepts a zeroed image

// Sets our SIGBUS handler again, in case a front end has set its own since a file was mapped.
// Faults outside our files are passed on to that one.
void image_catch_faults(void);

// Gives back the memory behind part of a mapped file, which will be read again if needed.
// Does nothing to an allocated image.
void image_evict(const void *start, size_t size);
