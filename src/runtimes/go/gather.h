// Many small reads of the target, in few system calls.
#pragma once

#include "target/target.h"

struct piece {
	uint64_t address;
	size_t size;
	uint8_t *bytes; // NULL unless it has been read
};

// A zeroed one is empty.
struct gather {
	VEC(struct piece) pieces;
	uint8_t *buffer;
	size_t capacity;
};

static inline void gather_plan(struct gather *gather, uint64_t address, size_t size)
{
	vec_push(&gather->pieces, (struct piece){address, size, NULL});
}

// The bytes last until the next time.
void gather_read(struct gather *gather, struct target *target);
void gather_deinit(struct gather *gather);
