// Tells which addresses in a heap of glibc's malloc have been freed, by walking its chunks.
#pragma once

#include "arch/arch.h"
#include "arch/libc.h"
#include "scan/resident.h"

struct heap_walk {
	struct resident *resident;
	const struct libc_layout *libc;
	uint64_t word; // its size
	uint64_t first, end;
	uint64_t chunk; // where the walk stands; 0 when this is no heap, or the way was lost
	double deadline;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[16 * 1024];
};

void heap_walk_init(struct heap_walk *walk, const struct arch *arch, struct resident *resident,
		    const struct mapping *mapping, double deadline);
// Addresses must rise from call to call. False when we cannot tell.
bool heap_walk_is_freed(struct heap_walk *walk, uint64_t address);
