#include "infer/spin_probe.h"

#include "infer/calls.h"
#include "infer/undo.h"

static const char RELAXING[] = "sched_yield pthread_yield thrd_yield usleep nanosleep "
			       "clock_nanosleep thrd_sleep ZNSt11this_thread11__sleep_for*";
static const char HARMLESS[] = "clock_gettime gettimeofday time errno_location rand* "
			       "ZNSt6chrono*3nowEv omp_get_wtime";

static struct probe *probe_of(struct explorer *explorer)
{
	return (struct probe *)explorer;
}

static bool is_at_start(const struct probe *probe, const struct insn *insn)
{
	return probe->explorer.depth == 0 && insn->address == probe->climb.start;
}

static bool is_shared(const struct world *world, const struct machine *machine,
		      struct value address)
{
	struct value sp = machine->registers[world->arch->stack_pointer];
	bool in_callee = sp.known == 8 && address.bits < world->stack_start &&
			 address.bits >= sp.bits - world->arch->red_zone;
	return address.known == 8 && !in_callee && !world_is_stack(world, address.bits);
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	(void)machine;
	struct code *code = explorer->world.code;
	bool relaxes = callee_is(code, callee, RELAXING);
	probe_of(explorer)->relaxes |= relaxes;
	if (relaxes || callee_is(code, callee, HARMLESS))
		return SKIP_CALL;
	bool follow = callee.address && (!is_system_code(code, callee.address) ||
					 callee_is(code, callee, "pthread_spin_trylock"));
	return follow ? GO_ON : STOP_AGAINST;
}

static enum action on_any_insn(struct explorer *explorer, struct machine *machine,
			       const struct insn *insn)
{
	const struct arch *arch = explorer->world.arch;
	struct value number = machine->registers[arch->syscall_number];
	enum syscall_id id = number.known == 8
				     ? syscall_look_up(arch->syscalls, (long)number.bits).id
				     : CALL_OTHER;
	bool naps = insn->op == INSN_SYSCALL && (id == CALL_YIELD || id == CALL_SLEEP);
	probe_of(explorer)->relaxes |= naps || insn->op == INSN_PAUSE;
	return insn->op == INSN_SYSCALL && !naps ? STOP_AGAINST : GO_ON;
}

// First: which words does the nearby code try to change atomically, whatever memory holds?

static bool is_missing(struct value value)
{
	return value.known < 8 && value.origin & FROM_MISSING;
}

static enum action survey_effect(struct explorer *explorer, struct machine *machine,
				 const struct effect *effect)
{
	struct probe *probe = probe_of(explorer);
	const struct write *write = &effect->write;
	uint64_t constant;
	if (effect->reads && !probe->polled.address && effect->read_size <= 4 &&
	    is_shared(&explorer->world, machine, effect->read_address) &&
	    !code_read_constant(explorer->world.code, effect->read_address.bits, &constant, 1))
		probe->polled =
			(struct candidate){effect->read_address.bits, effect->read_size, false};
	probe->lacks_operand |= effect->writes && write->insn->atomic &&
				(is_missing(write->address) || is_missing(write->before) ||
				 is_missing(write->after));
	if (!effect->writes || !write->insn->atomic || write->address.known < 8 || write->size > 8)
		return GO_ON;
	for (size_t i = 0; i < probe->atomic_count; i++)
		if (probe->atomics[i].address == write->address.bits)
			return GO_ON;
	if (probe->atomic_count == MAX_CANDIDATES)
		return STOP_FOUND;
	probe->atomics[probe->atomic_count++] =
		(struct candidate){write->address.bits, write->size,
				   write->insn->op == INSN_SUBTRACT && write->size == 4};
	return GO_ON;
}

const struct question probe_survey = {.on_insn = on_any_insn,
				      .on_effect = survey_effect,
				      .on_call = on_call,
				      .distrusts_shared = true};

// Second: with the word held, does it come round to the same place, having read the word?

enum { UNSEEN, SEEN, ADDED };

static void note_chore(struct probe *probe, uint64_t address)
{
	for (size_t i = 0; i < probe->chore_count; i++)
		if (probe->chores[i] == address)
			return;
	if (probe->chore_count < ARRAY_SIZE(probe->chores))
		probe->chores[probe->chore_count++] = address;
}

static enum action held_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct probe *probe = probe_of(explorer);
	probe->tested_word |= machine_tests_word(machine, insn);
	probe->loops |= machine->phase != UNSEEN && probe->tested_word && is_at_start(probe, insn);
	probe->uses_constant = insn->src.kind == OPERAND_CONSTANT;
	bool mixes = insn->op == INSN_XOR && insn->src.kind != OPERAND_CONSTANT &&
		     !operand_is_register(&insn->src, insn->left.reg);
	if (mixes || insn->op == INSN_OTHER || insn->op == INSN_MULTIPLY ||
	    insn->op == INSN_SHIFT_RIGHT)
		note_chore(probe, insn->address);
	// A shift to the right within another instruction.
	if (insn->src.kind == OPERAND_FIELD && insn->src.low && insn->op != INSN_MOVE)
		note_chore(probe, insn->address + 1);
	return on_any_insn(explorer, machine, insn);
}

static enum action held_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct probe *probe = probe_of(explorer);
	struct world *world = &explorer->world;
	const struct write *write = &effect->write;
	for (int i = 0; i < 2 && !probe->uses_constant; i++)
		if (effect->compared[i].origin & FROM_LOCK &&
		    !(effect->compared[!i].origin & FROM_LOCK))
			probe->awaited = effect->compared[!i];
	if (effect->reads && machine->phase == UNSEEN &&
	    world_hits_word(world, effect->read_address, effect->read_size))
		machine->phase = SEEN;
	if (!effect->writes)
		return GO_ON;
	if (!world_hits_word(world, write->address, write->size)) {
		// Giving up another lock between tries is backing off, not waiting.
		bool shared = write->address.known < 8 || is_shared(world, machine, write->address);
		if (shared && value_is(write->after, 0))
			return STOP_AGAINST;
		if (shared)
			note_chore(probe, write->insn->address);
		return GO_ON;
	}
	// A reader may add itself, find a writer there, and take itself off again.
	bool lowers =
		write->after.bits < write->before.bits && write->insn->op != INSN_COMPARE_EXCHANGE;
	bool undoes = machine->phase == ADDED;
	if (!undoes && undoes_failed_attempt(explorer, write))
		return GO_ON;
	if (undoes && lowers)
		probe->undone_at = explorer->site;
	// A compare-exchange that works has got in, unless it only raises a flag in what it read,
	// or stands for an exchange that changes nothing.
	bool raises_flag =
		write->after.origin & FROM_LOCK && !(write->after.origin & FROM_COUNTING);
	if (write->insn->op == INSN_COMPARE_EXCHANGE &&
	    value_is(write->before, world->word_value[SEEN]) && !raises_flag &&
	    !value_is(write->after, write->before.bits))
		return STOP_AGAINST;
	if (!write->insn->atomic || (lowers && !undoes && !write->after.bits) ||
	    write->insn->op == INSN_AND)
		return STOP_AGAINST;
	if ((lowers || !write->after.bits) && !undoes && write->insn->op != INSN_EXCHANGE &&
	    write->insn->op != INSN_COMPARE_EXCHANGE && probe->style == WORD_FALLS_TO_ZERO)
		return STOP_AGAINST;
	bool adds = write->after.origin & FROM_COUNTING && !lowers && !undoes &&
		    probe->style == WORD_FALLS_TO_ZERO && write->insn->op != INSN_COMPARE_EXCHANGE;
	probe->counts |= adds;
	if (adds && write->after.known == 8)
		world->word_value[ADDED] = write->after.bits;
	machine->phase =
		adds || (undoes && write->after.origin & FROM_COUNTING && !lowers) ? ADDED : SEEN;
	return GO_ON;
}

const struct question probe_held = {
	.on_insn = held_insn, .on_effect = held_effect, .on_call = on_call};

// Third: with the word free, does it take it, and then test how that went?

// What the thread read before it was stopped is stale. Merged with what it reads next, neither
// would be known.
enum { STALE, TRYING, TOOK, TESTED };

static enum action free_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct probe *probe = probe_of(explorer);
	if (machine->phase == TOOK && machine_tests_word(machine, insn)) {
		machine->phase = TESTED;
		probe->takes = true;
		probe->backs_off |= probe->relaxes;
	}
	probe->came_round |= machine->phase == TESTED && is_at_start(probe, insn);
	return on_any_insn(explorer, machine, insn);
}

static enum action free_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct probe *probe = probe_of(explorer);
	const struct write *write = &effect->write;
	bool writes =
		effect->writes && world_hits_word(&explorer->world, write->address, write->size);
	bool reads = effect->reads &&
		     world_hits_word(&explorer->world, effect->read_address, effect->read_size);
	if (machine->phase == STALE && (reads || writes)) {
		machine->phase = TRYING;
		if (writes && undoes_failed_attempt(explorer, write))
			return GO_ON;
	}
	// A loop that updates a counter succeeds too, but then goes round again and releases
	// nothing.
	if (machine->phase == TESTED) {
		bool releases = writes &&
				(!write->insn->atomic || write->insn->op != INSN_COMPARE_EXCHANGE ||
				 write->after.bits < write->before.bits);
		probe->never_releases |= probe->came_round && (reads || writes) && !releases;
		// What seemed to undo a failed try was the release: a reader that gets in, again
		// and again.
		probe->never_releases |= writes && explorer->site == probe->undone_at &&
					 explorer->site != probe->taken_at;
		return writes || probe->never_releases ? STOP_FOUND : GO_ON;
	}
	// It ignored the bits that it found, so setting one only announced it.
	if (machine->phase == TOOK && probe->took_by_setting && (reads || writes))
		machine->phase = TRYING;
	if (writes) {
		if (!write->insn->atomic || machine->phase == TOOK)
			return STOP_AGAINST;
		// A stale view can make a writer announce itself first, or fail once.
		bool succeeds = value_is(write->before, explorer->world.word_value[TRYING]);
		bool sets = write->insn->op == INSN_OR;
		if (!succeeds || (sets && write->insn->extra.kind == OPERAND_NONE) ||
		    value_is(write->after, write->before.bits))
			return GO_ON;
		probe->adds =
			write->after.origin & FROM_COUNTING && write->after.bits <= MAX_READER_UNIT;
		probe->took_by_setting = sets;
		machine->phase = TOOK;
		probe->taken_at = explorer->site;
		explorer->world.word_value[TESTED] =
			write->after.known == 8 ? write->after.bits : 1;
	} else if (machine->phase == TOOK && reads) {
		return STOP_AGAINST;
	}
	return GO_ON;
}

const struct question probe_free = {
	.on_insn = free_insn, .on_effect = free_effect, .on_call = on_call};

bool probe_run(struct probe *probe, const struct question *question, long steps,
	       unsigned last_frame, const bool *done)
{
	probe->climb.last = last_frame;
	probe->climb.done = done;
	return explore_outwards(&probe->explorer, question, &probe->climb, steps);
}
