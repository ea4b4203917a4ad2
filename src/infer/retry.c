#include "infer/retry.h"

#include "infer/calls.h"
#include "infer/climb.h"
#include "infer/holds.h"

enum { MAX_WORDS = 6, STEPS_TO_SURVEY = 3000, STEPS_TO_TEST = 6000 };
enum { MARK_REACH = 64 };
// A lock's constants could be taken for the small ids of a PID namespace.
enum { SMALLEST_TELLING_ID = 300 };

struct word {
	uint64_t address;
	unsigned size;
	unsigned frame;	     // the real one whose code first changes it
	uint64_t changed_at; // an instruction of a real frame that does, or 0
};

struct inquiry {
	struct explorer explorer; // first, for the casts below
	struct climb climb;
	struct futex_call futex;
	struct word words[MAX_WORDS];
	size_t word_count;
	bool lacks_operand;
	struct precedent precedent;
	bool has_surveyed;

	bool is_futex; // the word in hand is, or contains, the futex
	bool takes, adds, releases, sleeps_again, counts, tested, loops, marks_beside, works;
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

// First: which words that are not zero does the code ahead change atomically?

static enum action survey_effect(struct explorer *explorer, struct machine *machine,
				 const struct effect *effect)
{
	(void)machine;
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct write *write = &effect->write;
	struct word word = {write->address.bits, write->size, inquiry->climb.frame,
			    explorer->depth ? 0 : explorer->site};
	if (inquiry->has_surveyed)
		return STOP_AGAINST;
	if (!effect->writes || !write->insn->atomic || write->size > 8)
		return GO_ON;
	if (word.changed_at && word.changed_at == inquiry->precedent.changed_at &&
	    write->address.known == 8) {
		inquiry->words[0] = word;
		inquiry->has_surveyed = true;
		return STOP_AGAINST;
	}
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
	.on_effect = survey_effect, .on_call = follow_helpers, .distrusts_shared = true};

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
	inquiry->sleeps_again |=
		machine->phase == TESTED && is_back_at_start(explorer, &inquiry->climb, insn);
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
	inquiry->works |= machine->phase == TESTED && touches_other_data(world, effect);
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
	inquiry->adds = write->after.origin & FROM_COUNTING && is_reader_unit(write->after.bits);
	return GO_ON;
}

static enum action free_call(struct explorer *explorer, struct machine *machine,
			     struct callee callee)
{
	enum action action = follow_helpers(explorer, machine, callee);
	((struct inquiry *)explorer)->works |= machine->phase == TESTED && action != GO_ON;
	return action;
}

static const struct question when_free = {.on_insn = free_insn,
					  .on_effect = free_effect,
					  .on_call = free_call,
					  .distrusts_shared = true};

// Third: with the word as it is, does it look at it and go back to the same sleep?

enum { UNSEEN, SEEN };

static enum action held_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	inquiry->tested |= machine_tests_word(machine, insn);
	inquiry->loops |= machine->phase == SEEN && inquiry->tested &&
			  is_back_at_start(explorer, &inquiry->climb, insn);
	return GO_ON;
}

// As a writer does with its bit when its wait has timed out.
static bool withdraws_claim(const struct write *write)
{
	return write->before.known == 8 && write->after.known == 8 &&
	       !(write->after.bits & ~write->before.bits) &&
	       write->before.bits - write->after.bits > 1;
}

static enum action held_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct write *write = &effect->write;
	if (effect->reads &&
	    world_hits_word(&explorer->world, effect->read_address, effect->read_size))
		machine->phase = SEEN;
	if (!effect->writes)
		return GO_ON;
	if (!world_hits_word(&explorer->world, write->address, write->size)) {
		inquiry->marks_beside |=
			write->address.known == 8 && value_is(write->after, 1) &&
			write->address.bits - explorer->world.word + MARK_REACH <= 2 * MARK_REACH;
		return GO_ON;
	}
	inquiry->counts |= write->after.origin & FROM_COUNTING && !withdraws_claim(write);
	// A condvar's wait gives up its mutex on the way to the next sleep.
	return value_is(write->after, 0) || !write->insn->atomic ? STOP_AGAINST : GO_ON;
}

// A small helper may lead to much work, such as setting up a table on its first use. Half of the
// steps are kept for the loop itself.
static enum action held_call(struct explorer *explorer, struct machine *machine,
			     struct callee callee)
{
	return explorer->steps_left > STEPS_TO_TEST / 2 ? follow_helpers(explorer, machine, callee)
							: SKIP_CALL;
}

static const struct question when_held = {.on_insn = held_insn,
					  .on_effect = held_effect,
					  .on_call = held_call,
					  .distrusts_shared = true};

// A thread with a chore that it skips while another is at it sleeps again either way.

static enum action chore_insn(struct explorer *explorer, struct machine *machine,
			      const struct insn *insn)
{
	(void)machine;
	struct inquiry *inquiry = (struct inquiry *)explorer;
	inquiry->sleeps_again |= is_back_at_start(explorer, &inquiry->climb, insn);
	return inquiry->sleeps_again ? STOP_AGAINST : GO_ON;
}

static bool sleeps_even_if_free(struct inquiry *inquiry, struct word word)
{
	static const struct question question = {
		.on_insn = chore_insn, .on_call = follow_helpers, .distrusts_shared = true};
	world_pin_word(&inquiry->explorer.world, word.address, word.size, 0);
	inquiry->climb = (struct climb){.first = word.frame, .last = word.frame};
	explore_outwards(&inquiry->explorer, &question, &inquiry->climb, STEPS_TO_TEST);
	return inquiry->sleeps_again || inquiry->explorer.steps_left <= 0;
}

// Where the loop is a function of its own, the release is its callers' business.
static bool is_released_later(struct inquiry *inquiry, const struct sleep_lock *lock, uint64_t now)
{
	struct task waiting = *inquiry->explorer.world.task;
	waiting.wait = (struct wait){.inner_frames = lock->frame + 1};
	struct lock_rule rule = {.word = lock->word,
				 .word_size = lock->size,
				 .value = inquiry->adds ? lock->taken : now,
				 .once_taken = true};
	struct hold hold = infer_hold(
		&waiting, &(struct sought_lock){&rule, lock->word, lock->size}, false, &(long){0});
	inquiry->lacks_operand |= hold.lacks_address;
	// To sleep on the very word that it takes says much already.
	return hold.holds || (inquiry->is_futex && hold.is_obscure && !hold.refuted);
}

static bool takes_when_free(struct inquiry *inquiry, unsigned first, struct word word, uint64_t now,
			    const bool *until)
{
	struct world *world = &inquiry->explorer.world;
	inquiry->takes = inquiry->releases = inquiry->sleeps_again = inquiry->adds =
		inquiry->works = false;
	inquiry->taken = value_unknown(0);
	world_pin_word(&inquiry->explorer.world, word.address, word.size, now);
	world->word_value[STALE] = world->word_value[TRYING] = 0;
	inquiry->climb = (struct climb){first, first + SLEEP_FRAMES, .done = until};
	explore_outwards(&inquiry->explorer, &when_free, &inquiry->climb, STEPS_TO_TEST);
	return inquiry->takes;
}

static bool sleeps_on_while(struct inquiry *inquiry, unsigned frame, struct word word,
			    uint64_t value, bool *leaves)
{
	inquiry->counts = inquiry->tested = inquiry->loops = inquiry->marks_beside = false;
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
	if (takes_when_free(inquiry, first, word, now, &inquiry->takes))
		word.frame = inquiry->taken_in;
	// A parked writer may have its bit already, and wait only for the readers to leave.
	else if (inquiry->is_futex || sleeps_on_while(inquiry, word.frame, word, 0, &leaves))
		return false;
	if (inquiry->sleeps_again || !sleeps_on_while(inquiry, word.frame, word, now, &leaves))
		return false;
	// Nobody would wake a thread that sleeps elsewhere, unless the word says that it does.
	bool is_marked = !value_is(inquiry->taken, now) && !inquiry->counts;
	uint32_t id = id_in_word(inquiry->taken.bits);
	*ret = (struct sleep_lock){
		.word = word.address,
		.size = word.size,
		.taken = (uint32_t)inquiry->taken.bits,
		.mode = inquiry->adds ? MODE_SHARED : MODE_EXCLUSIVE,
		.writes_own_id = inquiry->taken.known == 8 && id >= SMALLEST_TELLING_ID &&
				 id == (uint32_t)inquiry->explorer.world.task->sample.inner_tid,
		.bounded = leaves,
		.frame = word.frame,
		.in_place = inquiry->releases};
	if (!inquiry->is_futex && !is_marked &&
	    !(inquiry->takes && inquiry->marks_beside && !sleeps_even_if_free(inquiry, word)))
		return false;
	if (!inquiry->releases && !inquiry->precedent.was_found &&
	    !is_released_later(inquiry, ret, now))
		return false;
	ret->passes_through = takes_when_free(inquiry, first, word, now, &inquiry->releases) &&
			      inquiry->releases && !inquiry->works;
	return true;
}

bool find_retried_word(const struct task *task, unsigned first_frame, struct precedent *precedent,
		       struct sleep_lock *lock)
{
	struct inquiry inquiry = {.futex = futex_call_of(&task->sample.call),
				  .precedent = *precedent};
	inquiry.climb = (struct climb){first_frame, first_frame + SLEEP_FRAMES,
				       .done = &inquiry.has_surveyed};
	explorer_init(&inquiry.explorer, &survey, task, 0);
	explore_outwards(&inquiry.explorer, &survey, &inquiry.climb, STEPS_TO_SURVEY);
	if (inquiry.has_surveyed) {
		lock->word = inquiry.words[0].address;
		lock->size = inquiry.words[0].size;
		return true;
	}
	for (size_t i = 0; i < inquiry.word_count; i++) {
		if (waits_for(&inquiry, first_frame, inquiry.words[i], lock)) {
			precedent->changed_at = inquiry.words[i].changed_at;
			return true;
		}
	}
	lock->lacks_register = inquiry.lacks_operand;
	return false;
}
