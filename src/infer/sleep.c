#include "infer/sleep.h"

#include "infer/calls.h"
#include "infer/climb.h"
#include "infer/frames.h"
#include "infer/holds.h"

enum { MAX_FRAMES = 6, MAX_WORDS = 6, STEPS_TO_SURVEY = 3000, STEPS_TO_TEST = 6000 };
enum { MAX_READER_UNIT = 256, HELPER_DEPTH = 4, LARGEST_HELPER = 512 };
// One refusal may come of a lock that was changing hands.
enum { REFUSALS_TO_BE_SURE = 3 };

struct word {
	uint64_t address;
	unsigned size;
	unsigned frame; // the real one whose code first changes it
};

struct inquiry {
	struct explorer explorer; // first, for the casts below
	struct climb climb;
	struct futex_call futex;
	struct word words[MAX_WORDS];
	size_t word_count;
	bool lacks_operand;
	bool was_released; // as an earlier thread at this place showed

	bool is_futex; // the word in hand is, or contains, the futex
	bool takes, adds, releases, sleeps_again, counts, tested, loops;
	struct value taken;
	unsigned taken_in; // a real frame
};

static bool contains(struct word word, uint64_t address)
{
	return address - word.address < word.size;
}

static uint64_t value_now(const struct inquiry *inquiry, struct word word)
{
	uint64_t value = 0;
	target_read(inquiry->explorer.world.code->target, word.address, &value, word.size);
	return value || !contains(word, inquiry->futex.address)
		       ? value
		       : (uint64_t)inquiry->futex.expected
				 << 8 * (inquiry->futex.address - word.address);
}

static bool is_at_sleep(const struct inquiry *inquiry, const struct insn *insn)
{
	return inquiry->explorer.depth == 0 && insn_next(insn) == inquiry->climb.start &&
	       (insn->op == INSN_CALL || insn->op == INSN_SYSCALL);
}

// A lock's loop is in plain code, or in small helpers.
static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	(void)machine;
	struct code *code = explorer->world.code;
	struct extent body = function_around(code, callee.address);
	return is_program_call(code, callee) && explorer->depth < HELPER_DEPTH &&
			       body.end - body.start <= LARGEST_HELPER
		       ? GO_ON
		       : SKIP_CALL;
}

// First: which words that are not zero does the code ahead change atomically?

static enum action survey_effect(struct explorer *explorer, struct machine *machine,
				 const struct effect *effect)
{
	(void)machine;
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct write *write = &effect->write;
	struct word word = {write->address.bits, write->size, inquiry->climb.frame};
	if (!effect->writes || !write->insn->atomic || write->size > 8)
		return GO_ON;
	inquiry->lacks_operand |= (write->address.origin | write->after.origin) & FROM_MISSING;
	for (size_t i = 0; i < inquiry->word_count; i++)
		if (inquiry->words[i].address == word.address)
			return GO_ON;
	if (write->address.known == 8 && inquiry->word_count < MAX_WORDS &&
	    value_now(inquiry, word))
		inquiry->words[inquiry->word_count++] = word;
	return GO_ON;
}

static const struct question survey = {
	.on_effect = survey_effect, .on_call = on_call, .distrusts_shared = true};

// Second: with the word at zero, does it take it, and test how that went?

// What the thread read before it slept is stale. Merged with what it reads next, neither is known.
enum { STALE, TRYING, TOOK, TESTED };

static enum action free_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	if (machine->phase == TOOK && machine_tests_word(machine, insn) && !inquiry->takes) {
		inquiry->takes = true;
		inquiry->taken_in = inquiry->climb.frame;
	}
	if (machine->phase == TOOK && machine_tests_word(machine, insn))
		machine->phase = TESTED;
	inquiry->sleeps_again |= machine->phase == TESTED && is_at_sleep(inquiry, insn);
	return GO_ON;
}

static enum action free_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	struct world *world = &explorer->world;
	const struct write *write = &effect->write;
	bool writes = effect->writes && world_hits_word(world, write->address, write->size);
	bool reads =
		effect->reads && world_hits_word(world, effect->read_address, effect->read_size);
	if (machine->phase == STALE && (reads || writes))
		machine->phase = TRYING;
	if (!writes)
		return GO_ON;
	if (machine->phase == TESTED) {
		bool lowers = value_is(write->after, 0) ||
			      (write->after.known == 8 && write->after.bits < write->before.bits);
		inquiry->releases |= lowers;
		return lowers ? STOP_FOUND : STOP_AGAINST;
	}
	if (machine->phase == TOOK || !write->insn->atomic)
		return STOP_AGAINST;
	if (!value_is(write->before, 0) || value_is(write->after, 0))
		return GO_ON;
	machine->phase = TOOK;
	inquiry->taken = write->after;
	inquiry->adds = write->after.origin & FROM_COUNTING && write->after.bits <= MAX_READER_UNIT;
	return GO_ON;
}

static const struct question when_free = {.on_insn = free_insn,
					  .on_effect = free_effect,
					  .on_call = on_call,
					  .distrusts_shared = true};

// Third: with the word as it is, does it look at it and go back to the same sleep?

enum { UNSEEN, SEEN };

static enum action held_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	inquiry->tested |= machine_tests_word(machine, insn);
	inquiry->loops |= machine->phase == SEEN && inquiry->tested && is_at_sleep(inquiry, insn);
	return GO_ON;
}

static enum action held_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct write *write = &effect->write;
	if (effect->reads &&
	    world_hits_word(&explorer->world, effect->read_address, effect->read_size))
		machine->phase = SEEN;
	if (!effect->writes || !world_hits_word(&explorer->world, write->address, write->size))
		return GO_ON;
	inquiry->counts |= write->after.origin & FROM_COUNTING;
	// A condvar's wait gives up its mutex on the way to the next sleep.
	return value_is(write->after, 0) || !write->insn->atomic ? STOP_AGAINST : GO_ON;
}

static const struct question when_held = {.on_insn = held_insn,
					  .on_effect = held_effect,
					  .on_call = on_call,
					  .distrusts_shared = true};

// Where the loop is a function of its own, the release is its callers' business.
static bool is_released_later(struct inquiry *inquiry, const struct sleep_lock *lock)
{
	struct task waiting = *inquiry->explorer.world.task;
	waiting.wait = (struct wait){.inner_frames = lock->frame + 1};
	struct lock_rule rule = {.word = lock->word,
				 .word_size = lock->size,
				 .value = inquiry->adds ? lock->taken
							: inquiry->explorer.world.word_value[SEEN],
				 .once_taken = true};
	struct hold hold = infer_hold(
		&waiting, &(struct sought_lock){&rule, lock->word, lock->size}, false, &(long){0});
	inquiry->lacks_operand |= hold.lacks_address;
	// To sleep on the very word that it takes says much already.
	return hold.holds || (inquiry->is_futex && hold.is_obscure && !hold.refuted);
}

static bool takes_when_free(struct inquiry *inquiry, unsigned first, struct word word, uint64_t now)
{
	struct world *world = &inquiry->explorer.world;
	inquiry->takes = inquiry->releases = inquiry->sleeps_again = inquiry->adds = false;
	inquiry->taken = value_unknown(0);
	world_pin_word(&inquiry->explorer.world, word.address, word.size, now);
	world->word_value[STALE] = world->word_value[TRYING] = 0;
	inquiry->climb = (struct climb){first, first + MAX_FRAMES, .done = &inquiry->takes};
	explore_outwards(&inquiry->explorer, &when_free, &inquiry->climb, STEPS_TO_TEST);
	return inquiry->takes;
}

static bool sleeps_on_while(struct inquiry *inquiry, unsigned frame, struct word word,
			    uint64_t value, bool *leaves)
{
	inquiry->counts = inquiry->tested = inquiry->loops = false;
	world_pin_word(&inquiry->explorer.world, word.address, word.size, value);
	inquiry->climb = (struct climb){.first = frame, .last = frame};
	*leaves = explore_outwards(&inquiry->explorer, &when_held, &inquiry->climb, STEPS_TO_TEST);
	return inquiry->loops;
}

static bool waits_for(struct inquiry *inquiry, unsigned first, struct word word,
		      struct sleep_lock *ret)
{
	uint64_t now = value_now(inquiry, word);
	bool leaves;
	inquiry->is_futex = contains(word, inquiry->futex.address);
	if (takes_when_free(inquiry, first, word, now))
		word.frame = inquiry->taken_in;
	// A parked writer may have its bit already, and wait only for the readers to leave.
	else if (inquiry->is_futex || sleeps_on_while(inquiry, word.frame, word, 0, &leaves))
		return false;
	if (inquiry->sleeps_again || !sleeps_on_while(inquiry, word.frame, word, now, &leaves))
		return false;
	// Nobody would wake a thread that sleeps elsewhere, unless the word says that it does.
	bool is_marked = !value_is(inquiry->taken, now) && !inquiry->counts;
	*ret = (struct sleep_lock){.word = word.address,
				   .size = word.size,
				   .taken = (uint32_t)inquiry->taken.bits,
				   .mode = inquiry->adds ? MODE_SHARED : MODE_EXCLUSIVE,
				   .bounded = leaves,
				   .frame = word.frame,
				   .in_place = inquiry->releases};
	return (inquiry->is_futex || is_marked) &&
	       (inquiry->releases || inquiry->was_released || is_released_later(inquiry, ret));
}

// What holds for every thread at one place, so that a later one needs no registers.
union known_place {
	uint64_t bits;
	struct {
		uint32_t taken;
		uint8_t refusals;
		uint8_t size : 4, futex_offset : 4; // size is 0 unless the lock is the futex
		uint8_t frames;
		bool is_shared : 1, bounded : 1, in_place : 1, was_found : 1;
	};
};

bool find_sleep_lock(const struct task *task, unsigned first_frame, struct sleep_lock *ret)
{
	static const char question;
	struct code *code = &task->process->code;
	struct futex_call futex = futex_call_of(&task->sample.call);
	uint64_t place = place_in_code(task, first_frame, MAX_FRAMES);
	union known_place known = {0};
	code_recall(code, &question, place, &known.bits);
	*ret = (struct sleep_lock){.word = futex.address - known.futex_offset,
				   .size = known.size,
				   .taken = known.taken,
				   .mode = known.is_shared ? MODE_SHARED : MODE_EXCLUSIVE,
				   .bounded = known.bounded,
				   .frame = first_frame + known.frames,
				   .in_place = known.in_place};
	if (known.size || known.refusals == REFUSALS_TO_BE_SURE)
		return known.size;

	struct inquiry inquiry = {.futex = futex,
				  .was_released = known.was_found,
				  .climb = {first_frame, first_frame + MAX_FRAMES}};
	explorer_init(&inquiry.explorer, &survey, task, 0);
	explore_outwards(&inquiry.explorer, &survey, &inquiry.climb, STEPS_TO_SURVEY);
	bool found = false;
	for (size_t i = 0; i < inquiry.word_count && !found; i++)
		found = waits_for(&inquiry, first_frame, inquiry.words[i], ret);
	ret->lacks_register = !found && inquiry.lacks_operand;
	known.was_found |= found;
	known.refusals = known.was_found ? 0 : known.refusals + !ret->lacks_register;
	if (found && inquiry.is_futex)
		known = (union known_place){.taken = ret->taken,
					    .size = ret->size & 15,
					    .futex_offset = (futex.address - ret->word) & 15,
					    .frames = (uint8_t)(ret->frame - first_frame),
					    .is_shared = ret->mode == MODE_SHARED,
					    .bounded = ret->bounded,
					    .in_place = ret->in_place};
	code_remember(code, &question, place, known.bits);
	return found;
}
