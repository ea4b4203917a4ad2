#include "runtimes/cpython/naps.h"

#include "infer/calls.h"
#include "infer/explore.h"
#include "infer/frames.h"

static const char NAP[] = "pthread_cond_timedwait*";
enum { LARGEST_FUNCTION = 4096, STEPS = 2000 };

struct probe {
	struct explorer explorer; // first, for the cast below
	struct nap nap;
};

static bool naps(struct code *code, struct extent body)
{
	static const char question;
	uint64_t found;
	if (code_recall(code, &question, body.start, &found))
		return found;
	found = false;
	each_insn (insn, code, body, LARGEST_FUNCTION)
		found |= insn.op == INSN_CALL &&
			 callee_is(code, resolve_callee(code, &insn, 0), NAP);
	return code_remember(code, &question, body.start, found);
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct probe *probe = (struct probe *)explorer;
	if (!callee_is(explorer->world.code, callee, NAP))
		return SKIP_CALL;
	struct value condvar = machine_argument(machine, &explorer->world, 0);
	struct value mutex = machine_argument(machine, &explorer->world, 1);
	// Paths that run on past a fatal error arrive too, with their registers spoilt.
	if (!probe->nap.condvar && condvar.known == 8 && mutex.known == 8)
		probe->nap = (struct nap){condvar.bits, mutex.bits};
	return STOP_FOUND;
}

struct nap next_nap(const struct task *task, unsigned frame)
{
	static const struct question question = {.on_call = on_call};
	struct code *code = &task->process->code;
	if (!naps(code, function_around(code, frame_address(&task->trace.frames.at[frame]))))
		return (struct nap){0};
	struct probe probe = {0};
	struct machine machine;
	struct outcome outcome;
	explorer_init(&probe.explorer, &question, task, STEPS);
	machine_start(&machine, &probe.explorer.world, frame);
	explore(&probe.explorer, &machine, STEPS, &outcome);
	outcome_deinit(&outcome);
	return probe.nap;
}
