#include "infer/climb.h"

#include "code/exclusive.h"
#include "infer/calls.h"
#include "infer/frames.h"

enum { HELPER_DEPTH = 4, LARGEST_HELPER = 512, LARGEST_UNOPTIMISED_HELPER = 2048 };

// A thread that is stopped between an exclusive load and its store will do both again. That is no
// turn of a loop, so we start from the load.
static uint64_t start_of_update(struct code *code, uint64_t pc)
{
	struct insn insn = {.address = pc, .length = code_decode(code, pc).length};
	for (int i = 0; i < MAX_EXCLUSIVE_RUN && code->arch->link_register != NO_REGISTER; i++) {
		insn = code_decode(code, insn.address - insn.length);
		if (insn.exclusive || (insn.op >= INSN_CALL && insn.op != INSN_BRANCH))
			break;
	}
	return insn.exclusive == EXCLUSIVE_LOAD && insn.atomic ? insn.address : pc;
}

bool explore_outwards(struct explorer *explorer, const struct question *question,
		      struct climb *climb, long steps)
{
	const struct trace *trace = &explorer->world.task->trace;
	bool leaves = false;
	struct machine waiting[MAX_PHASES];
	size_t count = 1;
	explorer->question = question;
	explorer->steps_left = steps;
	machine_start(&waiting[0], &explorer->world, climb->first);
	for (climb->frame = climb->first; count; climb->frame++) {
		struct outcome outcomes[MAX_PHASES];
		climb->start = trace->frames.at[climb->frame].pc;
		if (climb->frame == 0)
			climb->start = waiting[0].pc =
				start_of_update(explorer->world.code, climb->start);
		for (size_t i = 0; i < count; i++)
			outcomes[i] = explore(explorer, &waiting[i], steps);
		size_t next = climb->frame + 1, explored = count;
		bool go_on = !(climb->done && *climb->done) && next < trace->frames.count &&
			     next <= climb->last && !trace->frames.at[next].signal;
		count = 0;
		for (struct outcome *outcome = outcomes; outcome < outcomes + explored; outcome++) {
			leaves |=
				outcome->against || outcome->lost || (!go_on && outcome->returned);
			for (int phase = 0; go_on && phase < MAX_PHASES && count < MAX_PHASES;
			     phase++) {
				if (!outcome->returns[phase])
					continue;
				machine_copy(&waiting[count], outcome->returns[phase]);
				machine_resume(&waiting[count++], next, true);
			}
			outcome_deinit(outcome);
		}
		if (!go_on)
			break;
	}
	return leaves;
}

bool is_back_at_start(const struct explorer *explorer, const struct climb *climb,
		      const struct insn *insn)
{
	return explorer->depth == 0 && insn_next(insn) == climb->start &&
	       (insn->op == INSN_CALL || insn->op == INSN_SYSCALL);
}

// Unoptimised, even Rust's compare-exchange is large. Such x86 code keeps everything on the stack,
// and so begins by making room there without saving a register.
static bool is_small(struct code *code, struct extent body)
{
	uint64_t size = body.end - body.start;
	return size <= LARGEST_HELPER ||
	       (size <= LARGEST_UNOPTIMISED_HELPER && code->arch->link_register == NO_REGISTER &&
		code_decode(code, body.start).op == INSN_SUBTRACT);
}

enum action follow_helpers(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	(void)machine;
	struct code *code = explorer->world.code;
	struct extent body = function_around(code, callee.address);
	return is_program_call(code, callee) && explorer->depth < HELPER_DEPTH &&
			       is_small(code, body)
		       ? GO_ON
		       : SKIP_CALL;
}
