#include "infer/explore.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "infer/calls.h"
#include "infer/frames.h"
#include "infer/junctions.h"

enum { MAX_DEPTH = 12, MAX_CALLEE_STEPS = 2500, MAX_ROUNDS = 8 };

// One call of one function.
struct activation {
	struct explorer *explorer;
	struct outcome *outcome;
	struct junctions junctions;
	long floor; // steps_left at which we give up
};

void explorer_init(struct explorer *explorer, const struct question *question,
		   const struct task *task, long steps)
{
	*explorer = (struct explorer){.question = question, .steps_left = steps};
	world_init(&explorer->world, task);
}

void outcome_deinit(struct outcome *outcome)
{
	for (int phase = 0; phase < MAX_PHASES; phase++) {
		free(outcome->returns[phase]);
		outcome->returns[phase] = NULL;
	}
}

const struct machine *outcome_sole_return(const struct outcome *outcome, bool *ambiguous)
{
	const struct machine *sole = NULL;
	for (int phase = 0; phase < MAX_PHASES; phase++) {
		*ambiguous |= sole && outcome->returns[phase];
		sole = outcome->returns[phase] ?: sole;
	}
	return sole;
}

// True if the path goes on.
static bool obey(struct activation *run, struct way *way, enum action action)
{
	struct outcome *outcome = run->outcome;
	if (action == GO_ON || action == SKIP_CALL)
		return true;
	if (action == STOP_FOUND && !outcome->found)
		outcome->found_at = run->explorer->site;
	outcome->found |= action == STOP_FOUND;
	outcome->against |= action == STOP_AGAINST;
	outcome->lost |= action == STOP_LOST || action == STOP_DOUBT;
	outcome->doubt |= action == STOP_DOUBT;
	way->arrives = true;
	return false;
}

static void note_return(struct activation *run, struct way *way, const struct machine *machine)
{
	struct machine **merged = &run->outcome->returns[machine->phase];
	way->arrives = run->outcome->returned = true;
	if (*merged) {
		machine_merge(*merged, machine);
		(*merged)->guesses++;
		return;
	}
	*merged = reallocate(NULL, 1, sizeof(**merged));
	machine_copy(*merged, machine);
}

static void note_end(struct activation *run, struct way *way, enum call_end end)
{
	way->aborts |= end == CALL_ABORTS;
	way->exits |= end == CALL_EXITS;
	run->outcome->aborts |= end == CALL_ABORTS;
	run->outcome->exits |= end == CALL_EXITS;
}

// The callee keeps the caller's saved registers, whatever we made of its pushes and pops.
static void come_back(struct machine *after, const struct machine *before)
{
	const struct arch *arch = after->world->arch;
	after->registers[arch->stack_pointer] = before->registers[arch->stack_pointer];
	for (int i = 0; i < arch->saved_count; i++)
		after->registers[arch->saved[i]] = before->registers[arch->saved[i]];
	after->pc = before->pc;
	machine_drop_dead_stack(after);
}

// A tail call returns for us.
static void resume(struct activation *run, struct way *way, struct machine *machine,
		   uint64_t callee, bool is_tail)
{
	struct world *world = &run->explorer->world;
	machine->registers[world->arch->stack_pointer].bits += bytes_popped_by(world->code, callee);
	if (is_tail)
		note_return(run, way, machine);
	else
		junctions_queue(&run->junctions, way, machine);
}

// False if the callee was too much to follow, and showed nothing of interest.
static bool follow_call(struct activation *run, struct way *way, const struct machine *machine,
			uint64_t target, bool is_tail)
{
	struct explorer *explorer = run->explorer;
	uint64_t call = target;
	for (int i = 0; i < 2; i++)
		call = hash_mix(call, machine_argument(machine, i).bits);
	for (unsigned i = 0; i < explorer->too_long_count && i < ARRAY_SIZE(explorer->too_long);
	     i++)
		if (explorer->too_long[i] == call)
			return false;
	long steps_before = explorer->steps_left;
	unsigned long loads_before = explorer->world.word_loads;
	struct machine entry;
	machine_copy(&entry, machine);
	machine_enter(&entry, target, is_tail);
	long share = (explorer->steps_left - run->floor) * 2 / 3;
	if (explorer->depth++ == 0)
		explorer->entered_at = explorer->steps_left;
	struct outcome inner = explore(explorer, &entry, MIN(share, MAX_CALLEE_STEPS));
	explorer->depth--;

	// One that looks at the lock, and goes on for longer than we follow, may well take it.
	inner.against |= inner.lost && explorer->world.word_loads != loads_before;
	// What another library does at addresses unknown is its own business.
	const struct target *process = explorer->world.code->target;
	inner.doubt &= target_module(process, target) == target_module(process, machine->pc);
	bool understood = !inner.lost || inner.found || inner.against || inner.doubt;
	if (!understood && steps_before - explorer->steps_left >= MAX_CALLEE_STEPS / 2)
		explorer->too_long[explorer->too_long_count++ % ARRAY_SIZE(explorer->too_long)] =
			call;
	if (understood) {
		struct outcome *outcome = run->outcome;
		obey(run, way, inner.found ? STOP_FOUND : GO_ON);
		obey(run, way, inner.against ? STOP_AGAINST : GO_ON);
		outcome->lost |= inner.lost;
		outcome->doubt |= inner.doubt;
		way->arrives |= inner.doubt;
		outcome->dead_end |= inner.dead_end;
		outcome->waits_on_lock |= inner.waits_on_lock;
		if (!inner.returned && (inner.exits || inner.aborts))
			note_end(run, way, inner.exits ? CALL_EXITS : CALL_ABORTS);
		for (int phase = 0; phase < MAX_PHASES; phase++) {
			if (inner.returns[phase]) {
				come_back(inner.returns[phase], machine);
				resume(run, way, inner.returns[phase], target, is_tail);
			}
		}
	}
	outcome_deinit(&inner);
	return understood;
}

static uint64_t is_gettid(struct code *code, uint64_t number)
{
	AUTO_FREE char *name = syscall_name(code->arch->elf_machine, (long)number);
	return name && strcmp(name, "gettid") == 0;
}

// A lock may keep its owner's id.
static bool asks_own_id(struct code *code, struct value number)
{
	return number.known == 8 && code_answer(code, is_gettid, number.bits);
}

static void give_own_id(struct machine *machine)
{
	machine->registers[machine->world->arch->return_value] =
		value_of((uint64_t)machine->world->task->sample.inner_tid);
}

static enum action ask_about_call(struct explorer *explorer, struct machine *machine,
				  struct callee callee)
{
	if (explorer->question->on_call)
		return explorer->question->on_call(explorer, machine, callee);
	return is_program_call(explorer->world.code, callee) ? GO_ON
							     : explorer->question->other_calls;
}

// Whatever comes after the call is queued.
static void make_call(struct activation *run, struct way *way, struct machine *machine,
		      const struct insn *insn, struct callee callee)
{
	struct explorer *explorer = run->explorer;
	bool is_tail = insn->op == INSN_JUMP;
	machine->pc = insn_next(insn);
	enum call_end end = call_end(explorer->world.code, insn, callee);
	if (end != CALL_RETURNS) {
		note_end(run, way, end);
		return;
	}
	uint64_t address = callee.address;
	if (explorer->depth == MAX_DEPTH)
		callee.address = 0;
	bool allocates = callee_allocates(explorer->world.code, callee);
	enum action action = allocates ? SKIP_CALL : ask_about_call(explorer, machine, callee);
	if (!obey(run, way, action) || (action == GO_ON && callee.address &&
					follow_call(run, way, machine, callee.address, is_tail)))
		return;
	struct code *code = explorer->world.code;
	bool is_id = callee_is(code, callee, "gettid") ||
		     (callee_is(code, callee, "syscall") &&
		      asks_own_id(code, machine_argument(machine, 0)));
	machine_skip_call(machine);
	if (is_id)
		give_own_id(machine);
	if (allocates)
		machine->registers[explorer->world.arch->return_value] =
			value_new_object(explorer->site);
	resume(run, way, machine, address, is_tail);
}

// A call or a jump. True if the path goes on in this function.
static bool transfer(struct activation *run, struct way *way, struct machine *machine,
		     const struct insn *insn)
{
	struct explorer *explorer = run->explorer;
	struct code *code = explorer->world.code;
	struct value target = machine_operand(machine, &insn->src);
	machine->in_tail_call = insn->op == INSN_JUMP;
	explorer->lacks_register |= target.known < 8 && target.origin & FROM_MISSING;
	struct callee callee = resolve_callee(code, insn, target.known == 8 ? target.bits : 0);
	if (insn->op == INSN_CALL || leaves_function(code, insn, callee)) {
		make_call(run, way, machine, insn, callee);
		return false;
	}
	// A switch, or a tail call that the question may mind.
	if (target.known < 8)
		return obey(run, way,
			    explorer->depth &&
					    ask_about_call(explorer, machine, callee) == STOP_DOUBT
				    ? STOP_DOUBT
				    : STOP_LOST);
	machine->pc = target.bits;
	return true;
}

static void make_syscall(struct activation *run, struct way *way, struct machine *machine,
			 const struct insn *insn)
{
	const struct arch *arch = run->explorer->world.arch;
	struct value number = machine->registers[arch->syscall_number];
	if (number.known == 8 &&
	    syscall_look_up(arch->syscalls, (long)number.bits).id == CALL_EXIT) {
		note_end(run, way, CALL_EXITS);
		return;
	}
	for (int i = 0; i < arch->register_count; i++)
		if (arch->syscall_clobbers >> i & 1)
			machine->registers[i] = value_unknown(0);
	if (asks_own_id(run->explorer->world.code, number))
		give_own_id(machine);
	machine->pc = insn_next(insn);
	junctions_queue(&run->junctions, way, machine);
}

static bool closes_loop(struct code *code, const struct insn *insn)
{
	return insn->op == INSN_JUMP && insn->src.kind == OPERAND_CONSTANT &&
	       (uint64_t)insn->src.value <= insn->address &&
	       !leaves_function(code, insn, resolve_callee(code, insn, 0));
}

// The "for (;;);" that follows a fatal message, as in g_error().
static bool jumps_to_itself(const struct insn *insn)
{
	return insn->op == INSN_JUMP && insn->src.kind == OPERAND_CONSTANT &&
	       (uint64_t)insn->src.value == insn->address;
}

// Runs from a way's start to the next junction, call or end.
static void run_way(struct activation *run, struct way *way, struct machine *machine)
{
	struct explorer *explorer = run->explorer;
	const struct question *question = explorer->question;
	struct insn last_test = {0};
	for (bool going = true; going;) {
		struct insn insn = code_decode(explorer->world.code, machine->pc);
		if (explorer->depth == 0)
			explorer->site = insn.address;
		explorer->world.code->steps++;
		if (explorer->steps_left-- <= run->floor || insn.op == INSN_UNKNOWN) {
			obey(run, way, STOP_LOST);
			return;
		}
		if (question->on_insn &&
		    !obey(run, way, question->on_insn(explorer, machine, &insn)))
			return;
		going = false;
		if (insn.op == INSN_TRAP || jumps_to_itself(&insn)) {
			note_end(run, way, CALL_ABORTS);
		} else if (insn.op == INSN_RETURN) {
			note_return(run, way, machine);
		} else if (insn.op == INSN_SYSCALL) {
			make_syscall(run, way, machine, &insn);
		} else if (insn.op == INSN_BRANCH || closes_loop(explorer->world.code, &insn)) {
			if (insn.op == INSN_JUMP ||
			    !queue_switch_cases(&run->junctions, way, machine, &last_test, &insn))
				junctions_arrive(&run->junctions, way, machine, &last_test, &insn);
		} else if (insn.op == INSN_CALL || insn.op == INSN_JUMP) {
			going = transfer(run, way, machine, &insn);
		} else {
			last_test = insn.sets_flags ? insn : last_test;
			struct effect effect = machine_execute(machine, &insn);
			going = !question->on_effect ||
				obey(run, way, question->on_effect(explorer, machine, &effect));
		}
	}
}

struct outcome explore(struct explorer *explorer, const struct machine *start, long budget)
{
	struct outcome outcome = {0};
	struct activation run = {.explorer = explorer, .outcome = &outcome};
	run.floor = explorer->steps_left > budget ? explorer->steps_left - budget : 0;
	junctions_init(&run.junctions, explorer, start);
	struct machine machine;
	for (int round = 0; round < MAX_ROUNDS; round++) {
		for (struct way *way; !(outcome.against && explorer->ends_when_refuted) &&
				      (way = junctions_next(&run.junctions, &machine));)
			run_way(&run, way, &machine);
		if (!explorer->question->ends_waits || outcome.against || outcome.lost ||
		    !junctions_end_waits(&run.junctions, &outcome.waits_on_lock))
			break;
	}
	// A predicate's constant result is as passing as the memory that chose it.
	for (int phase = 0; phase < MAX_PHASES && explorer->question->ends_waits; phase++)
		if (outcome.returns[phase])
			outcome.returns[phase]
				->registers[explorer->world.arch->return_value]
				.origin |= (uint8_t)junctions_decided_by(&run.junctions);
	outcome.dead_end |= junctions_have_dead_end(&run.junctions);
	junctions_deinit(&run.junctions);
	return outcome;
}

struct outcome explore_frame(struct explorer *explorer, size_t frame, uint64_t pc)
{
	struct machine machine;
	machine_start(&machine, &explorer->world, frame);
	machine.pc = pc ?: machine.pc;
	struct outcome outcome = explore(explorer, &machine, explorer->steps_left);
	outcome_deinit(&outcome);
	return outcome;
}
