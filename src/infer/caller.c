#include "infer/caller.h"

#include "infer/calls.h"
#include "infer/explore.h"
#include "infer/frames.h"

enum { STEPS_TO_TAIL_CALL = 1000 };

struct inquiry {
	struct explorer explorer; // first, for the casts below
	uint64_t function;
	bool arrived;
	struct machine entry;
};

static uint64_t function_of(const struct task *task, size_t frame)
{
	return function_around(&task->process->code, frame_address(&task->trace.frames.at[frame]))
		.start;
}

uint64_t hidden_caller(const struct task *task, size_t frame)
{
	struct code *code = &task->process->code;
	const struct trace_frame *outer = &task->trace.frames.at[frame + 1];
	struct insn call;
	if (outer->exact || !code_call_before(code, outer->pc, &call))
		return 0;
	uint64_t target = resolve_callee(code, &call, 0).address;
	return target == function_of(task, frame) ? 0 : target;
}

static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	if (insn->address != inquiry->function)
		return GO_ON;
	if (inquiry->arrived)
		machine_merge(&inquiry->entry, machine);
	else
		machine_copy(&inquiry->entry, machine);
	inquiry->arrived = true;
	return STOP_FOUND;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	(void)explorer;
	return machine->in_tail_call && callee.address ? GO_ON : SKIP_CALL;
}

static const struct question question = {
	.on_insn = on_insn, .on_call = on_call, .distrusts_shared = true};

void arguments_from_caller(const struct task *task, size_t frame, struct value ret[MAX_ARGUMENTS])
{
	struct inquiry inquiry = {.function = function_of(task, frame)};
	struct machine machine;
	explorer_init(&inquiry.explorer, &question, task, STEPS_TO_TAIL_CALL);
	machine_start_at_call(&machine, &inquiry.explorer.world, frame + 1);
	machine_enter(&machine, hidden_caller(task, frame) ?: inquiry.function, false);
	struct outcome outcome = explore(&inquiry.explorer, &machine, STEPS_TO_TAIL_CALL);
	outcome_deinit(&outcome);
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		ret[i] = inquiry.arrived ? machine_argument(&inquiry.entry, i) : value_unknown(0);
}
