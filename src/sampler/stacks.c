#include "sampler/stacks.h"

#include "base/hash.h"
#include "base/intern.h"
#include "code/functions.h"

enum { MAX_NAMED_STACKS = 8192 };

struct named_stack {
	UT_hash_handle hh;
	struct stack *stack;
	uint64_t key[]; // how the trace ended, then the address of each frame
};

static void destroy_named(struct named_stack *named)
{
	stack_release(named->stack);
	free(named);
}

void stacks_forget(struct observed *process)
{
	hash_destroy(process->stacks, destroy_named);
}

static void find_start(struct code *code, uint64_t address, struct frame *frame)
{
	struct extent extent;
	if (!frame->function && frame->module && code_function(code, address, &extent))
		frame->function_offset = frame->offset - (frame->pc - extent.start);
}

static struct stack *name_trace(struct process_state *process, const struct trace *trace)
{
	VEC(struct frame) frames = {0};
	vec_each (real, &trace->frames) {
		const struct frame *named;
		size_t count = symbols_frames(process->symbols, real->pc, !real->exact, &named);
		for (size_t i = 0; i < count; i++)
			vec_push(&frames, named[i]);
		if (count)
			find_start(&process->code, real->pc - !real->exact, vec_last(&frames));
		if (real->signal && frames.count)
			vec_last(&frames)->signal = vec_last(&frames)->runtime = true;
	}
	struct stack *stack = stack_create(frames.at, frames.count, trace_end_text(trace->end));
	vec_free(&frames);
	return stack;
}

static void set_stack(struct task *task, struct stack *stack)
{
	stack_release(task->stack);
	task->stack = stack;
}

void stacks_name(struct task *task)
{
	struct observed *process = observed_of(task);
	unsigned generation = process->state.target->generation;
	if (process->stacks_generation != generation ||
	    HASH_COUNT(process->stacks) >= MAX_NAMED_STACKS)
		stacks_forget(process);
	process->stacks_generation = generation;

	uint64_t key[MAX_TRACE_FRAMES + 1], hash = key[0] = task->trace.end;
	size_t words = 1;
	vec_each (frame, &task->trace.frames)
		hash = hash_mix(hash, key[words++] = frame_address(frame));
	unsigned size = (unsigned)(words * sizeof(*key));
	struct named_stack *named;
	HASH_FIND_BYHASHVALUE(hh, process->stacks, key, size, (unsigned)hash, named);
	if (!named) {
		named = allocate(1, sizeof(*named) + size);
		memcpy(named->key, key, size);
		named->stack = name_trace(&process->state, &task->trace);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, process->stacks, named->key, size, (unsigned)hash,
					    named);
	}
	set_stack(task, stack_retain(named->stack));
}

void stacks_take_arrivals(struct observed *process)
{
	if (!symbols_take_arrivals(process->state.symbols))
		return;
	vec_each (task, &process->state.tasks)
		if ((*task)->trace.frames.count)
			stacks_name(*task);
}

void stacks_set_missing(struct task *task, const char *reason)
{
	task->trace.frames.count = 0;
	if (!task->stack || task->stack->count || task->stack->cut != intern(reason))
		set_stack(task, stack_create(NULL, 0, reason));
}
