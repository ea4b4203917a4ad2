#include "unwind/stack_copy.h"

#include <string.h>

void stack_copy_take(struct stack_copy *copy, struct target *target, uint64_t sp, size_t limit)
{
	const struct mapping *stack = target_mapping(target, sp);
	copy->start = (sp - target->arch->red_zone) & ~(uint64_t)7;
	if (stack && copy->start < stack->start)
		copy->start = stack->start;
	// A stack that is newer than our map ends where reading fails.
	copy->stack_end = stack ? stack->end : UINT64_MAX;
	size_t wanted =
		copy->stack_end - copy->start < limit ? copy->stack_end - copy->start : limit;
	copy->bytes = reallocate(copy->bytes, wanted, 1);
	copy->size = target_read_some(target, copy->start, copy->bytes, wanted);
	if (copy->size < wanted)
		copy->stack_end = copy->start + copy->size;
}

void stack_copy_deinit(struct stack_copy *copy)
{
	free(copy->bytes);
	*copy = (struct stack_copy){0};
}

bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *buffer, size_t size)
{
	if (address < copy->start || size > copy->size || address - copy->start > copy->size - size)
		return false;
	memcpy(buffer, copy->bytes + (address - copy->start), size);
	return true;
}
