#include "unwind/stack_copy.h"

// Leaves the size at what is wanted.
static void plan(struct stack_copy *copy, struct target *target, uint64_t sp, size_t limit)
{
	const struct mapping *stack = target_mapping(target, sp);
	copy->start = (sp - target->arch->red_zone) & ~(uint64_t)7;
	if (stack && copy->start < stack->start)
		copy->start = stack->start;
	// A stack that is newer than our map ends where reading fails.
	copy->stack_end = stack ? stack->end : UINT64_MAX;
	copy->size = copy->stack_end - copy->start < limit ? copy->stack_end - copy->start : limit;
	copy->bytes = reallocate(copy->bytes, copy->size, 1);
}

static void fill(struct stack_copy *copy, struct target *target)
{
	size_t wanted = copy->size;
	copy->size = target_read_some(target, copy->start, copy->bytes, wanted);
	if (copy->size < wanted)
		copy->stack_end = copy->start + copy->size;
}

void stack_copy_take(struct stack_copy *copy, struct target *target, uint64_t sp, size_t limit)
{
	plan(copy, target, sp, limit);
	fill(copy, target);
}

void stack_copies_take(struct stack_copy *const *copies, struct target *target, const uint64_t *sps,
		       size_t count, size_t limit)
{
	struct iovec local[MAX_COPIES_TOGETHER], remote[MAX_COPIES_TOGETHER];
	for (size_t i = 0; i < count; i++) {
		plan(copies[i], target, sps[i], limit);
		local[i] = (struct iovec){copies[i]->bytes, copies[i]->size};
		remote[i] = (struct iovec){(void *)copies[i]->start, copies[i]->size};
	}
	size_t done = 0;
	size_t bytes = count && target->ops->read_many
			       ? target->ops->read_many(target, local, remote, count)
			       : 0;
	for (; done < count && copies[done]->size <= bytes; done++)
		bytes -= copies[done]->size;
	for (; done < count; done++)
		fill(copies[done], target);
}

void stack_copy_deinit(struct stack_copy *copy)
{
	free(copy->bytes);
	*copy = (struct stack_copy){0};
}
