// A place is an undo if some atomic addition leads straight to it when it finds the word taken, and
// does not when it finds the word free.
#include "infer/undo.h"

#include "infer/calls.h"

// Unoptimised code makes both updates in small functions, which it calls one soon after the other.
enum { WRAPPER_FRAMES = 2, WRAPPER_REACH = 128, STEPS = 200, LARGEST_FUNCTION = 1 << 16 };
enum phase { ADDING, ADDED };

// Has a writer wherever a lock may keep one, and room to add a reader without a carry.
static const uint64_t TAKEN_WORD = ~(uint64_t)0x100;

struct attempt {
	struct explorer explorer; // first, for the casts below
	unsigned size;
	uint64_t finds; // in the word
	uint64_t undo_site;
};

static bool is_addition(const struct insn *insn)
{
	return insn->atomic && (insn->op == INSN_EXCHANGE_ADD || insn->op == INSN_ADD);
}

// Nothing but what the addition found may decide the way.
static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	(void)explorer;
	if (insn->op != INSN_BRANCH || machine->phase == ADDING)
		return insn->op == INSN_SYSCALL ? STOP_AGAINST : GO_ON;
	struct value taken = machine_branches(machine, insn);
	return taken.known && !(taken.origin & FROM_SHARED) ? GO_ON : STOP_AGAINST;
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	const struct attempt *attempt = (struct attempt *)explorer;
	const struct insn *insn = effect->write.insn;
	if (!effect->writes || !insn->atomic)
		return GO_ON;
	if (machine->phase == ADDED)
		return explorer->site == attempt->undo_site ? STOP_FOUND : STOP_AGAINST;
	if (!is_addition(insn) || effect->write.size != attempt->size ||
	    explorer->site == attempt->undo_site)
		return STOP_AGAINST;
	if (insn->extra.kind == OPERAND_REGISTER)
		machine->registers[insn->extra.reg] =
			value_of(low_bytes(attempt->finds, attempt->size));
	if (insn->sets_flags) {
		machine->flags = (struct flags){.sign = attempt->finds != 0};
		machine->flags_known = true;
		machine->flags_origin = 0;
	}
	machine->phase = ADDED;
	return GO_ON;
}

static const struct question question = {
	.on_insn = on_insn, .on_effect = on_effect, .other_calls = STOP_AGAINST};

static bool leads_to_undo(struct attempt *attempt, size_t frame, uint64_t from, uint64_t finds)
{
	attempt->finds = finds;
	attempt->explorer.steps_left = STEPS;
	return explore_frame(&attempt->explorer, frame, from).found;
}

static bool follows_failed_addition(const struct task *task, size_t frame, uint64_t site,
				    unsigned size)
{
	struct code *code = &task->process->code;
	uint64_t answer;
	if (code_recall(code, &question, site, &answer))
		return answer;
	struct attempt attempt = {.size = size, .undo_site = site};
	explorer_init(&attempt.explorer, &question, task, 0);
	struct extent body = function_around(code, site);
	bool found = false;
	each_insn (insn, code, body, LARGEST_FUNCTION)
		found = found || ((is_addition(&insn) ||
				   (insn.op == INSN_CALL && site - insn.address < WRAPPER_REACH)) &&
				  leads_to_undo(&attempt, frame, insn.address, TAKEN_WORD) &&
				  !leads_to_undo(&attempt, frame, insn.address, 0));
	return code_remember(code, &question, site, found);
}

bool undoes_failed_attempt(const struct explorer *explorer, const struct write *write)
{
	const struct world *world = &explorer->world;
	const struct trace *trace = &world->task->trace;
	// The path is a few instructions long, and makes no system call.
	if (!write->insn->atomic || !(write->after.origin & FROM_COUNTING) ||
	    world->task->sample.call.id != CALL_NONE || world->frame > WRAPPER_FRAMES)
		return false;
	uint64_t site = explorer->site;
	for (size_t frame = world->frame;
	     !follows_failed_addition(world->task, frame, site, write->size);) {
		struct insn call;
		if (++frame > WRAPPER_FRAMES || frame == trace->frames.count ||
		    !code_call_before(world->code, trace->frames.at[frame].pc, &call))
			return false;
		site = call.address;
	}
	return true;
}
