#include "infer/spin.h"

#include <string.h>

#include "base/hash.h"
#include "infer/calls.h"
#include "infer/explore.h"
#include "infer/frames.h"

enum { MAX_FRAMES = 8, STEPS_TO_SURVEY = 1500, STEPS_TO_TEST = 6000, MAX_CANDIDATES = 4 };
// A loop that does more than this besides trying the lock is working, not waiting.
enum { MAX_CHORES = 1, MAX_CHORES_WITH_PAUSE = 6 };
enum { TICKET_DISTANCE = 160, MAX_READER_UNIT = 256, READS_TO_BE_SURE = 8 };

static const char RELAXING[] = "sched_yield pthread_yield thrd_yield usleep nanosleep "
			       "clock_nanosleep thrd_sleep ZNSt11this_thread11__sleep_for*";
static const char HARMLESS[] = "clock_gettime gettimeofday time errno_location rand* "
			       "ZNSt6chrono*3nowEv omp_get_wtime";

struct candidate {
	uint64_t address;
	unsigned size;
	bool decrements;
};

struct probe {
	struct explorer explorer; // first, for the casts below
	const struct task *task;
	unsigned first_frame, frame;

	struct candidate atomics[MAX_CANDIDATES], polled;
	size_t atomic_count;
	bool lacks_address;

	enum word_style style;
	bool relaxes, counts, tested_word, loops;
	bool takes, backs_off, came_round, never_releases;
	uint64_t chores[MAX_CHORES_WITH_PAUSE + 1];
	size_t chore_count;
	struct value awaited; // what the word is compared with
	bool adds;	      // taking it adds to the word
};

static struct probe *probe_of(struct explorer *explorer)
{
	return (struct probe *)explorer;
}

static bool is_at_start(const struct probe *probe, const struct insn *insn)
{
	return probe->explorer.depth == 0 &&
	       insn->address == probe->task->trace.frames.at[probe->frame].pc;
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
	enum syscall_id id = number.known == 8 ? arch->syscall_id((long)number.bits) : CALL_OTHER;
	bool naps = insn->op == INSN_SYSCALL && (id == CALL_YIELD || id == CALL_SLEEP);
	probe_of(explorer)->relaxes |= naps || insn->op == INSN_PAUSE;
	return insn->op == INSN_SYSCALL && !naps ? STOP_AGAINST : GO_ON;
}

// Explores the frames from the innermost outwards, for as long as they return and done is false.
static struct outcome run(struct probe *probe, const struct question *question, long steps,
			  unsigned last_frame, const bool *done)
{
	struct explorer *explorer = &probe->explorer;
	const struct trace *trace = &probe->task->trace;
	struct outcome all = {0};
	struct machine waiting[MAX_PHASES];
	size_t count = 1;
	explorer->question = question;
	explorer->steps_left = steps;
	machine_start(&waiting[0], &explorer->world, probe->first_frame);
	for (probe->frame = probe->first_frame; count; probe->frame++) {
		struct outcome outcomes[MAX_PHASES];
		for (size_t i = 0; i < count; i++)
			explore(explorer, &waiting[i], steps, &outcomes[i]);
		size_t next = probe->frame + 1, explored = count;
		bool go_on = !(done && *done) && next < trace->frames.count && next <= last_frame &&
			     !trace->frames.at[next].signal;
		count = 0;
		for (const struct outcome *outcome = outcomes; outcome < outcomes + explored;
		     outcome++) {
			all.found |= outcome->found;
			all.against |= outcome->against || outcome->lost ||
				       (!go_on && outcome_returns(outcome));
			for (int phase = 0; go_on && phase < MAX_PHASES && count < MAX_PHASES;
			     phase++) {
				if (outcome->returns[phase]) {
					machine_copy(&waiting[count], outcome->returns[phase]);
					machine_resume(&waiting[count++], &explorer->world, next,
						       true);
				}
			}
		}
		for (size_t i = 0; i < explored; i++)
			outcome_deinit(&outcomes[i]);
		if (!go_on)
			break;
	}
	return all;
}

// First: which words does the nearby code try to change atomically, whatever memory holds?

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
	probe->lacks_address |= effect->writes && write->insn->atomic && write->address.known < 8 &&
				write->address.origin & FROM_MISSING;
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

static const struct question survey_question = {.on_insn = on_any_insn,
						.on_effect = survey_effect,
						.on_call = on_call,
						.distrusts_shared = true};

// Second: with the word held, does it come round to the same place, having looked at the word?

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
	probe->loops |= machine->phase == SEEN && probe->tested_word && is_at_start(probe, insn);
	probe->tested_word |= insn->op == INSN_BRANCH && machine->flags_origin & FROM_LOCK;
	bool mixes = insn->op == INSN_XOR && insn->src.kind != OPERAND_CONSTANT &&
		     !operand_is_register(&insn->src, insn->left.reg);
	if (mixes || insn->op == INSN_OTHER || insn->op == INSN_MULTIPLY ||
	    insn->op == INSN_SHIFT_RIGHT)
		note_chore(probe, insn->address);
	return on_any_insn(explorer, machine, insn);
}

static enum action held_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct probe *probe = probe_of(explorer);
	struct world *world = &explorer->world;
	const struct write *write = &effect->write;
	for (int i = 0; i < 2; i++)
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
		if (shared && write->after.known == 8 && !write->after.bits)
			return STOP_AGAINST;
		if (shared)
			note_chore(probe, write->insn->address);
		return GO_ON;
	}
	// A reader may add itself, find a writer there, and take itself off again.
	bool lowers =
		write->after.bits < write->before.bits && write->insn->op != INSN_COMPARE_EXCHANGE;
	bool undoes = machine->phase == ADDED;
	// A compare-exchange that works has got in, unless it only raises a flag in what it read.
	bool raises_flag =
		write->after.origin & FROM_LOCK && !(write->after.origin & FROM_COUNTING);
	if (write->insn->op == INSN_COMPARE_EXCHANGE && write->before.known == 8 &&
	    write->before.bits == world->word_value[SEEN] && !raises_flag)
		return STOP_AGAINST;
	if (!write->insn->atomic || (lowers && !undoes && !write->after.bits) ||
	    (lowers && write->insn->op == INSN_AND))
		return STOP_AGAINST;
	if ((lowers || !write->after.bits) && !undoes && write->insn->op != INSN_EXCHANGE &&
	    write->insn->op != INSN_COMPARE_EXCHANGE && probe->style == WORD_FALLS_TO_ZERO)
		return STOP_AGAINST;
	bool adds = write->after.origin & FROM_COUNTING && !lowers && !undoes &&
		    probe->style == WORD_FALLS_TO_ZERO && write->insn->op != INSN_COMPARE_EXCHANGE;
	probe->counts |= adds;
	machine->phase =
		adds || (undoes && write->after.origin & FROM_COUNTING && !lowers) ? ADDED : SEEN;
	return GO_ON;
}

static const struct question held_question = {
	.on_insn = held_insn, .on_effect = held_effect, .on_call = on_call};

// Third: with the word free, does it take it, and then look at how that went?

enum { TRYING, TOOK, TESTED };

static enum action free_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct probe *probe = probe_of(explorer);
	if (machine->phase == TOOK && insn->op == INSN_BRANCH &&
	    machine->flags_origin & FROM_LOCK) {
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
	// A loop that updates a counter succeeds too, but then goes round again and releases
	// nothing.
	if (machine->phase == TESTED) {
		bool releases = writes &&
				(!write->insn->atomic || write->insn->op != INSN_COMPARE_EXCHANGE ||
				 write->after.bits < write->before.bits);
		probe->never_releases |= probe->came_round && (reads || writes) && !releases;
		return writes || probe->never_releases ? STOP_FOUND : GO_ON;
	}
	if (writes) {
		if (!write->insn->atomic || machine->phase == TOOK)
			return STOP_AGAINST;
		// A stale view can make a writer announce itself first, or fail once.
		bool succeeds = write->before.known == 8 &&
				write->before.bits == explorer->world.word_value[TRYING];
		if (!succeeds || write->insn->op == INSN_OR ||
		    (write->after.known == 8 && write->after.bits == write->before.bits))
			return GO_ON;
		probe->adds =
			write->after.origin & FROM_COUNTING && write->after.bits <= MAX_READER_UNIT;
		machine->phase = TOOK;
		explorer->world.word_value[TESTED] =
			write->after.known == 8 ? write->after.bits : 1;
	} else if (machine->phase == TOOK && reads) {
		return STOP_AGAINST;
	}
	return GO_ON;
}

static const struct question free_question = {
	.on_insn = free_insn, .on_effect = free_effect, .on_call = on_call};

static void pin_word(struct probe *probe, const struct candidate *candidate, uint64_t value)
{
	struct world *world = &probe->explorer.world;
	world->word = candidate->address;
	world->word_size = candidate->size;
	for (int phase = 0; phase < MAX_PHASES; phase++)
		world->word_value[phase] = value;
}

static bool loops_while(struct probe *probe, const struct candidate *candidate, uint64_t value,
			struct spin *ret)
{
	probe->relaxes = probe->counts = probe->loops = probe->tested_word = false;
	probe->chore_count = 0;
	probe->awaited = value_unknown(0);
	pin_word(probe, candidate, value);
	bool bounded = run(probe, &held_question, STEPS_TO_TEST, probe->first_frame + MAX_FRAMES,
			   &probe->loops)
			       .against;
	*ret = (struct spin){candidate->address,
			     candidate->size,
			     probe->style,
			     MODE_EXCLUSIVE,
			     bounded,
			     probe->frame,
			     false};
	// Once a bounded loop ends, all manner of work follows.
	return probe->loops &&
	       (bounded || probe->counts || probe->style == WORD_RISES_TO_ONE
			? probe->relaxes
			: probe->chore_count <=
				  (probe->relaxes ? MAX_CHORES_WITH_PAUSE : MAX_CHORES));
}

static uint64_t read_word(const struct probe *probe, uint64_t address, unsigned size)
{
	uint64_t value = 0;
	target_read(probe->task->subject->target, address, &value, size);
	return value;
}

// While the thread was stopped, if we looked then. Afterwards it may have taken the lock itself.
static bool is_seen_held(const struct probe *probe, const struct candidate *candidate,
			 uint64_t free_value)
{
	const uint8_t *glimpse =
		task_glimpse(probe->task, &(struct wait){.address = candidate->address,
							 .size = candidate->size});
	if (glimpse)
		return memcmp(glimpse, &free_value, candidate->size) != 0;
	for (int i = 0; i < READS_TO_BE_SURE; i++)
		if (read_word(probe, candidate->address, candidate->size) == free_value)
			return false;
	return true;
}

static bool has_just_paused(const struct probe *probe)
{
	for (unsigned length = 2; length <= 4; length += 2)
		if (code_decode(probe->explorer.world.code, probe->task->trace.top.pc - length)
			    .op == INSN_PAUSE)
			return true;
	return probe->first_frame > 0 || probe->task->call.id != CALL_NONE;
}

static bool spins_on(struct probe *probe, const struct candidate *candidate, enum word_style style,
		     struct spin *ret)
{
	// The lock may have been released since the thread was stopped, so we also try our own
	// values.
	uint64_t now = read_word(probe, candidate->address, candidate->size);
	bool rises = style == WORD_RISES_TO_ONE;
	const uint64_t held[] = {rises ? 0 : now, 1, low_bytes(UINT64_MAX, candidate->size)};
	bool loops = false;
	probe->style = style;
	for (size_t i = !rises && !now; i < (rises ? 1 : ARRAY_SIZE(held)) && !loops; i++)
		loops = (i == 0 || held[i] != now) && loops_while(probe, candidate, held[i], ret);
	if (!loops)
		return false;
	pin_word(probe, candidate, rises);
	probe->backs_off = probe->relaxes = probe->takes = probe->came_round =
		probe->never_releases = false;
	run(probe, &free_question, STEPS_TO_TEST, ret->frame, NULL);
	ret->mode = probe->adds && !rises ? MODE_SHARED : MODE_EXCLUSIVE;
	// A first try at a free lock goes through the same code, and is no wait.
	return probe->takes && !probe->never_releases &&
	       (probe->backs_off || has_just_paused(probe) ||
		is_seen_held(probe, candidate, rises));
}

static bool draws_ticket_before(struct code *code, uint64_t pc)
{
	struct extent body;
	bool draws = false;
	if (!code_function(code, pc, &body) || pc - body.start > 1 << 16)
		return false;
	for (struct insn insn = code_decode(code, body.start); insn.length && insn.address < pc;
	     insn = code_decode(code, insn_next(&insn)))
		draws |= insn.op == INSN_EXCHANGE_ADD && insn.atomic &&
			 pc - insn.address < TICKET_DISTANCE;
	return draws;
}

// It drew a number from a counter, and waits for the word beside that counter to reach it.
static bool waits_with_ticket(struct probe *probe, struct spin *ret)
{
	const struct candidate *word = &probe->polled;
	uint64_t serving = word->address ? read_word(probe, word->address, word->size) : 0;
	probe->style = WORD_COUNTS_UP;
	if (word->size < 2 || !loops_while(probe, word, serving, ret) || probe->awaited.known < 8 ||
	    probe->awaited.origin & FROM_SHARED ||
	    !draws_ticket_before(probe->explorer.world.code,
				 probe->task->trace.frames.at[ret->frame].pc))
		return false;
	uint64_t ahead = low_bytes(probe->awaited.bits - serving, word->size);
	const int64_t neighbours[] = {-(int64_t)word->size, word->size, -64, 64};
	for (size_t i = 0; i < ARRAY_SIZE(neighbours); i++) {
		uint64_t next =
			read_word(probe, word->address + (uint64_t)neighbours[i], word->size);
		uint64_t drawn = low_bytes(next - serving, word->size);
		if (ahead && ahead < drawn && drawn <= probe->task->subject->tasks.count)
			return true;
	}
	return false;
}

bool find_spin(const struct task *task, unsigned first_frame, struct spin *ret)
{
	static const char hopeless;
	struct code *code = &task->subject->code;
	uint64_t place = 0, answer;
	*ret = (struct spin){0};
	for (size_t i = first_frame; i < task->trace.frames.count && i < first_frame + MAX_FRAMES;
	     i++)
		place = hash_mix(place, task->trace.frames.at[i].pc);
	if (!place || code_recall(code, &hopeless, place, &answer))
		return false;

	struct probe probe;
	memset(&probe.task, 0, sizeof(probe) - offsetof(struct probe, task));
	probe.task = task;
	probe.first_frame = first_frame;
	explorer_init(&probe.explorer, &survey_question, task, 0);
	run(&probe, &survey_question, STEPS_TO_SURVEY, first_frame + MAX_FRAMES, NULL);
	bool may_wait = probe.relaxes || probe.atomic_count || probe.explorer.lacks_register;
	for (size_t i = 0; i < probe.atomic_count; i++)
		if (spins_on(&probe, &probe.atomics[i], WORD_FALLS_TO_ZERO, ret) ||
		    (probe.atomics[i].decrements &&
		     spins_on(&probe, &probe.atomics[i], WORD_RISES_TO_ONE, ret)))
			return true;
	if (waits_with_ticket(&probe, ret))
		return true;
	ret->lacks_register = probe.lacks_address;
	if (!may_wait && !probe.loops)
		code_remember(code, &hopeless, place, true);
	return false;
}
