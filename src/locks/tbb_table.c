// A thread that waits for an entry of a concurrent_hash_map is no plain spinner. It tries the
// entry's spin_rw_mutex a few times, lets go of the bucket, yields, and looks the entry up again.
//
// It is mostly caught in that yield, and the look-up is more than we can follow. But its frame
// still has the entry, so we run the tries that came just before.
#include "infer/calls.h"
#include "infer/frames.h"
#include "locks/tbb.h"

enum { SEARCHED_FRAMES = 4, STEPS = 2500, MAX_STARTS = 48, LARGEST_FUNCTION = 1 << 15 };
enum { CALL_DISTANCE = 128, ONE_READER = 4 };
enum phase { TRYING, PAUSED, LEFT_BUCKET };

struct probe {
	struct explorer explorer; // first, for the casts below
	uint64_t yield_return;
	bool counted; // the last comparison was of the number of tries
	uint64_t word;
	bool ambiguous;
	enum lock_mode mode;
};

static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	struct probe *probe = (struct probe *)explorer;
	if (insn->op == INSN_PAUSE && machine->phase == TRYING)
		machine->phase = PAUSED;
	// Its count of tries has run out, and we want to see one more.
	if (insn->op == INSN_BRANCH && probe->counted)
		machine->flags_known = false;
	if (insn->sets_flags || insn->op == INSN_COMPARE)
		probe->counted = insn->src.kind == OPERAND_CONSTANT && insn->op == INSN_COMPARE;
	if (explorer->depth || insn_next(insn) != probe->yield_return)
		return GO_ON;
	return machine->phase == LEFT_BUCKET ? STOP_FOUND : STOP_AGAINST;
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	struct probe *probe = (struct probe *)explorer;
	const struct write *write = &effect->write;
	if (!effect->writes || !write->insn->atomic)
		return GO_ON;
	if (machine->phase != PAUSED || write->size != sizeof(uint64_t))
		return STOP_AGAINST;
	bool adds = write->after.bits - write->before.bits == ONE_READER;
	bool takes = write->insn->op == INSN_COMPARE_EXCHANGE ? write->after.bits == 1 : adds;
	if (!takes) {
		machine->phase = LEFT_BUCKET;
		return GO_ON;
	}
	probe->ambiguous |=
		write->address.known < 8 || (probe->word && probe->word != write->address.bits);
	probe->word = write->address.bits;
	probe->mode = write->insn->op == INSN_COMPARE_EXCHANGE ? MODE_EXCLUSIVE : probe->mode;
	return STOP_AGAINST;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	(void)machine;
	return callee.address && !is_system_code(explorer->world.code, callee.address)
		       ? GO_ON
		       : STOP_AGAINST;
}

static const struct question question = {
	.on_insn = on_insn, .on_effect = on_effect, .on_call = on_call, .distrusts_shared = true};

// Whether the code from start either takes one lock, or releases another and comes to the yield.
static bool retries_from(const struct task *task, size_t frame, uint64_t start, struct spin *ret)
{
	struct probe probe = {.yield_return = task->trace.frames.at[frame].pc, .mode = MODE_SHARED};
	struct machine machine;
	struct outcome outcome;
	uint64_t word;
	explorer_init(&probe.explorer, &question, task, STEPS);
	machine_start(&machine, &probe.explorer.world, frame);
	machine.pc = start;
	explore(&probe.explorer, &machine, STEPS, &outcome);
	outcome_deinit(&outcome);
	if (!outcome.found || !probe.word || probe.ambiguous ||
	    !target_read_pointer(task->subject->target, probe.word, &word) ||
	    word / ONE_READER > LARGEST_TID)
		return false;
	*ret = (struct spin){.word = probe.word,
			     .size = sizeof(word),
			     .mode = probe.mode,
			     .frame = (unsigned)frame};
	return true;
}

// The tries begin at a pause or, without optimisation, just after a call.
static uint64_t find_start(const struct task *task, size_t frame)
{
	struct code *code = &task->subject->code;
	uint64_t pc = task->trace.frames.at[frame].pc;
	struct extent body;
	struct spin spin;
	int starts = 0;
	if (!tbb_backs_off(task, frame) || !code_function(code, pc - 1, &body) ||
	    body.end - body.start > LARGEST_FUNCTION)
		return 0;
	for (struct insn insn = code_decode(code, body.start);
	     insn.length && insn.address < body.end && starts < MAX_STARTS;
	     insn = code_decode(code, insn_next(&insn))) {
		uint64_t start = insn.op == INSN_PAUSE ? insn.address : insn_next(&insn);
		if (insn.op != INSN_PAUSE && (insn.op != INSN_CALL || pc - start > CALL_DISTANCE))
			continue;
		if (retries_from(task, frame, start, &spin))
			return start;
		starts++;
	}
	return 0;
}

bool tbb_waits_for_entry(const struct site *site, struct spin *ret)
{
	const struct task *task = site->task;
	struct code *code = &site->subject->code;
	if (site_find(site, "sched_yield", 1) != 0)
		return false;
	for (size_t frame = 1; frame <= SEARCHED_FRAMES && frame < task->trace.frames.count;
	     frame++) {
		uint64_t pc = task->trace.frames.at[frame].pc, start;
		if (!code_recall(code, &question, pc, &start))
			start = code_remember(code, &question, pc, find_start(task, frame));
		if (start)
			return retries_from(task, frame, start, ret);
	}
	return false;
}
