// A thread's stack as it was at one moment, so that it can be unwound while the thread runs.
#pragma once

#include <string.h>

#include "target/target.h"

enum { MAX_COPIES_TOGETHER = 16 };

struct stack_copy {
	uint64_t start;
	size_t size;
	uint64_t stack_end; // beyond start + size when the limit cut the copy short
	uint8_t *bytes;
};

// Copies at most limit bytes, from just below sp upwards. A zeroed or a used copy will do.
void stack_copy_take(struct stack_copy *copy, struct target *target, uint64_t sp, size_t limit);
// Likewise for up to MAX_COPIES_TOGETHER stacks, in one system call if they can all be read.
void stack_copies_take(struct stack_copy *const *copies, struct target *target, const uint64_t *sps,
		       size_t count, size_t limit);
void stack_copy_deinit(struct stack_copy *copy);

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *buffer,
				   size_t size)
{
	if (address < copy->start || size > copy->size || address - copy->start > copy->size - size)
		return false;
	memcpy(buffer, copy->bytes + (address - copy->start), size);
	return true;
}

// Whether address is in the part of the stack that was left out.
static inline bool stack_copy_omits(const struct stack_copy *copy, uint64_t address)
{
	return address >= copy->start + copy->size && address < copy->stack_end;
}
