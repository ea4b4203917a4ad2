#include "model/stack.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/vec.h"

const char *const language_names[] = {"native", "python", "java", "go", NULL};

struct stack *stack_create(const struct frame *frames, size_t count, const char *cut)
{
	struct stack *stack = allocate(1, sizeof(*stack) + count * sizeof(*frames));
	atomic_init(&stack->references, 1);
	stack->cut = intern(cut);
	stack->count = count;
	for (size_t i = 0; i < count; i++) {
		stack->frames[i] = frames[i];
		stack->hash = hash_mix(stack->hash, frames[i].pc);
		if (frames[i].language) // one pc runs many of them
			stack->hash = hash_mix(hash_mix(stack->hash, (uintptr_t)frames[i].function),
					       (uint64_t)frames[i].line);
	}
	return stack;
}

struct stack *stack_retain(struct stack *stack)
{
	if (stack)
		atomic_fetch_add_explicit(&stack->references, 1, memory_order_relaxed);
	return stack;
}

void stack_release(struct stack *stack)
{
	if (stack && atomic_fetch_sub(&stack->references, 1) == 1)
		free(stack);
}

int stack_compare(const struct stack *a, const struct stack *b)
{
	int order = COMPARE(a->hash, b->hash) ?: COMPARE(a->count, b->count) ?: COMPARE((uintptr_t)a->cut, (uintptr_t)b->cut);
	for (size_t i = 0; a != b && !order && i < a->count; i++) {
		const struct frame *x = &a->frames[i], *y = &b->frames[i];
		order = COMPARE(x->pc, y->pc) ?: COMPARE((uintptr_t)x->function, (uintptr_t)y->function) ?: COMPARE((uintptr_t)x->module, (uintptr_t)y->module);
		if (!order && x->language)
			order = COMPARE((uintptr_t)x->file, (uintptr_t)y->file)
					?: COMPARE(x->line, y->line);
	}
	return order;
}

bool stack_equal(const struct stack *a, const struct stack *b)
{
	return a == b || stack_compare(a, b) == 0;
}

const struct frame *stack_own_frame(const struct stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (!stack->frames[i].runtime)
			return &stack->frames[i];
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].language != LANGUAGE_NATIVE)
			return &stack->frames[i];
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].function)
			return &stack->frames[i];
	return stack->count ? stack->frames : NULL;
}

const char *frame_region_suffix(const struct frame *frame)
{
	const char *name = frame->function ?: "";
	return strstr(name, "._omp_fn.") ?: strstr(name, ".omp_outlined");
}

struct frame_text stack_absence(const struct stack *stack)
{
	struct frame_text out = {NO_STACK ")"};
	if (stack->cut)
		snprintf(out.text, sizeof(out.text), NO_STACK ": %.400s)", stack->cut);
	return out;
}

struct frame_text frame_name(const struct frame *frame)
{
	struct frame_text out;
	if (frame->function)
		snprintf(out.text, sizeof(out.text), "%s", frame->function);
	else if (frame->module)
		snprintf(out.text, sizeof(out.text), "%.255s+0x%" PRIx64, frame->module,
			 frame->offset);
	else
		snprintf(out.text, sizeof(out.text), "0x%" PRIx64, frame->pc);
	return out;
}

struct frame_text frame_function(const struct frame *frame)
{
	struct frame start = *frame;
	start.offset = frame->function_offset ?: frame->offset;
	return frame_name(&start);
}

struct frame_text frame_line(const struct frame *frame)
{
	struct frame_text out = {""};
	if (!frame->file || !frame->line)
		return out;
	const char *name = path_base(frame->file);
	// Every package of Python's has one.
	if (name > frame->file && strcmp(name, "__init__.py") == 0)
		for (name--; name > frame->file && name[-1] != '/';)
			name--;
	snprintf(out.text, sizeof(out.text), "%.100s:%d", name, frame->line);
	return out;
}

struct frame_text frame_place(const struct frame *frame)
{
	struct frame_text name = frame_name(frame), out;
	if (!frame->file || !frame->line)
		return name;
	snprintf(out.text, sizeof(out.text), "%.380s (%.120s)", name.text, frame_line(frame).text);
	return out;
}
