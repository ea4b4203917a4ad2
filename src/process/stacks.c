#include "process/stacks.h"

#include "base/hash.h"
#include "code/functions.h"

enum { MAX_NAMED_STACKS = 8192 };

struct named_stack {
	UT_hash_handle hh;
	struct stack *stack;
	uint64_t key[]; // how the trace ended, then the address of each frame
};

struct stack_cache {
	struct code *code;
	struct named_stack *stacks;
	unsigned generation;
};

struct stack_cache *stack_cache_create(struct code *code)
{
	struct stack_cache *cache = allocate(1, sizeof(*cache));
	cache->code = code;
	return cache;
}

static void destroy_named(struct named_stack *named)
{
	stack_release(named->stack);
	free(named);
}

void stack_cache_destroy(struct stack_cache *cache)
{
	hash_destroy(cache->stacks, destroy_named);
	free(cache);
}

static void find_start(struct code *code, uint64_t address, struct frame *frame)
{
	struct extent extent;
	if (!frame->function && frame->module && code_function(code, address, &extent))
		frame->function_offset = frame->offset - (frame->pc - extent.start);
}

static struct stack *name_trace(struct code *code, const struct trace *trace)
{
	VEC(struct frame) frames = {0};
	vec_each (real, &trace->frames) {
		if (real->by_runtime) {
			vec_push(&frames, (struct frame){.pc = real->pc});
			continue;
		}
		const struct frame *named;
		size_t count = symbols_frames(code->symbols, real->pc, !real->exact, &named);
		for (size_t i = 0; i < count; i++)
			vec_push(&frames, named[i]);
		if (count)
			find_start(code, real->pc - !real->exact, vec_last(&frames));
		if (real->signal && frames.count)
			vec_last(&frames)->signal = vec_last(&frames)->runtime = true;
	}
	struct stack *stack = stack_create(frames.at, frames.count, trace_end_text(trace->end));
	vec_free(&frames);
	return stack;
}

struct stack *stack_cache_name(struct stack_cache *cache, const struct trace *trace)
{
	unsigned generation = cache->code->target->generation;
	if (cache->generation != generation || HASH_COUNT(cache->stacks) >= MAX_NAMED_STACKS)
		hash_destroy(cache->stacks, destroy_named);
	cache->generation = generation;

	uint64_t key[MAX_TRACE_FRAMES + 1], hash = key[0] = trace->end;
	size_t words = 1;
	vec_each (frame, &trace->frames)
		hash = hash_mix(hash, key[words++] = frame_address(frame));
	unsigned size = (unsigned)(words * sizeof(*key));
	struct named_stack *named;
	HASH_FIND_BYHASHVALUE(hh, cache->stacks, key, size, (unsigned)hash, named);
	if (!named) {
		named = allocate(1, sizeof(*named) + size);
		memcpy(named->key, key, size);
		named->stack = name_trace(cache->code, trace);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, cache->stacks, named->key, size, (unsigned)hash,
					    named);
	}
	return stack_retain(named->stack);
}
