// Asks each thread whether its code shows that it holds a lock, and believes the answers only if
// they agree with the lock's own word.
#include "base/intern.h"
#include "infer/holds.h"
#include "sampler/capture.h"
#include "sampler/picture.h"

// Verdicts on blocked threads are kept, so work that does not fit in one look goes on in the next.
enum { STEPS_PER_LOOK = 3000000, STOPS_PER_LOOK = 512, MAX_KEPT_VERDICTS = 64 };
enum { LARGEST_READER_UNIT = 256 };

struct suspect {
	struct task *task;
	struct hold hold;
};

struct inquest {
	struct picture *picture;
	struct lock_entry *entry;
	VEC(struct suspect) suspects;
	bool cut_short;
};

static struct hold ask(struct picture *picture, const struct lock_entry *entry, struct task *task,
		       const struct lock_rule *rule)
{
	vec_each (kept, &task->verdicts)
		if (kept->address == entry->wait.address && kept->value == rule->value)
			return kept->hold;
	long steps = 0;
	struct hold hold = infer_hold(task, entry->wait.address, entry->wait.size, rule,
				      entry->reading.claims.count > 0, &steps);
	picture->inference_steps -= steps;
	if (task->verdicts.count == MAX_KEPT_VERDICTS)
		task->verdicts.count = 0;
	vec_push(&task->verdicts, (struct kept_verdict){entry->wait.address, rule->value, hold});
	return hold;
}

// The lock as it was while this running thread was stopped. False if it was free then.
static bool rule_for(const struct lock_entry *entry, const struct task *task, struct lock_rule *ret)
{
	*ret = entry->reading.rule;
	const uint8_t *image = task_glimpse(task, &entry->wait);
	if (!image)
		return true;
	struct reading then = picture_inspect(entry, image);
	vec_free(&then.claims);
	*ret = then.rule;
	return then.unnamed_holders > 0;
}

static bool waits_for_it(const struct inquest *inquest, const struct task *task)
{
	return task->thread && task->thread->waits_for == inquest->entry->lock;
}

enum stops { NO_STOPS, STOP_FOR_ADDRESSES, STOP_FOR_ANY_REGISTER };

static bool is_suspect(const struct inquest *inquest, const struct task *task)
{
	vec_each (suspect, &inquest->suspects)
		if (suspect->task == task)
			return true;
	return false;
}

static bool gained_registers(struct picture *picture, struct task *task)
{
	if (picture->frozen || picture->inference_stops >= STOPS_PER_LOOK ||
	    !capture_registers(picture->sampler, task))
		return false;
	picture->inference_stops++;
	return task->stack == task->thread->stack; // or it has moved on since the picture was begun
}

static void question(struct inquest *inquest, bool waiters, enum stops stops)
{
	struct picture *picture = inquest->picture;
	vec_each (entry, &inquest->entry->process->state.tasks) {
		struct task *task = *entry;
		struct lock_rule rule;
		if (!task->thread || task->stack != task->thread->stack ||
		    waits_for_it(inquest, task) != waiters || is_suspect(inquest, task) ||
		    !rule_for(inquest->entry, task, &rule))
			continue;
		if (picture->inference_steps > STEPS_PER_LOOK) {
			inquest->cut_short = true;
			return;
		}
		struct hold hold = ask(picture, inquest->entry, task, &rule);
		bool needs_stop = stops == STOP_FOR_ADDRESSES
					  ? hold.lacks_address
					  : stops == STOP_FOR_ANY_REGISTER && hold.lacks_register;
		if (!hold.holds && needs_stop && gained_registers(picture, task))
			hold = ask(picture, inquest->entry, task, &rule);
		if (hold.holds)
			vec_push(&inquest->suspects, (struct suspect){task, hold});
	}
}

// Where the word has no count that we know of, the suspects' own releases tell us its unit.
static unsigned holders_expected(const struct inquest *inquest, enum lock_mode *mode)
{
	const struct reading *reading = &inquest->entry->reading;
	*mode = reading->unnamed_mode;
	if (reading->unnamed_holders != HOLDERS_UNCOUNTED)
		return reading->unnamed_holders;
	uint64_t unit = 0;
	vec_each (suspect, &inquest->suspects) {
		if (!suspect->hold.subtracts || !suspect->hold.amount ||
		    suspect->hold.amount > LARGEST_READER_UNIT ||
		    (unit && unit != suspect->hold.amount))
			return 1;
		unit = suspect->hold.amount;
	}
	if (!unit)
		return 1;
	*mode = MODE_SHARED;
	// Any higher bits are flags.
	return (unsigned)(reading->rule.value / unit & 0xffff);
}

static bool is_short_of_holders(const struct inquest *inquest)
{
	enum lock_mode mode;
	return inquest->suspects.count < holders_expected(inquest, &mode);
}

// Of the frames that a real frame stands for, the innermost that goes on to the release.
static int holding_frame(const struct task *task, const struct hold *hold)
{
	const struct stack *stack = task->thread->stack;
	size_t first = 0, last = 0;
	for (size_t real = 0; last < stack->count; last++) {
		if (stack->frames[last].inlined)
			continue;
		if (real++ == hold->frame)
			break;
		first = last + 1;
	}
	if (last == stack->count)
		return -1;
	const struct frame *releasing;
	size_t depth = symbols_frames(task->process->symbols, hold->release_at, false, &releasing);
	// Library frames, such as those by which std::thread calls a lambda, are passed through.
	size_t own = last;
	for (depth--; last > first && depth > 0 &&
		      stack->frames[last - 1].function == releasing[depth - 1].function;
	     depth--)
		if (!stack->frames[--last].runtime)
			own = last;
	return (int)own;
}

static const char *explain(const struct task *task, const struct hold *hold)
{
	const struct frame *frames;
	size_t count = symbols_frames(task->process->symbols, hold->release_at, false, &frames),
	       own = 0;
	while (own + 1 < count && frames[own].runtime)
		own++;
	AUTO_FREE char *reason =
		format_string("its code goes on to release the lock in %s, without taking it first",
			      frame_place(&frames[own]).text);
	return intern(reason);
}

static void accuse(struct inquest *inquest, const struct suspect *suspect, enum lock_mode mode)
{
	struct task *task = suspect->task;
	lock_add_holder(inquest->entry->lock,
			(struct holder){.pid = task->thread->pid,
					.tid = task->sample.tid,
					.actor = task->thread,
					.mode = mode,
					.evidence = EVIDENCE_INFERRED,
					.reason = explain(task, &suspect->hold),
					.current = true, // the stack is the evidence
					.frame = holding_frame(task, &suspect->hold)});
}

static void add_note(struct inquest *inquest, const char *why)
{
	struct lock *lock = inquest->entry->lock;
	lock->note = lock->note ? arena_format(&inquest->picture->snapshot->arena, "%s; %s",
					       lock->note, why)
				: why;
}

static void explain_failure(struct inquest *inquest)
{
	bool unseen = false;
	vec_each (task, &inquest->entry->process->state.tasks)
		unseen |= (*task)->sample.state == THREAD_RUNNING && !(*task)->trace.frames.count;
	add_note(inquest,
		 inquest->cut_short ? "too many threads to search for its holder in one look"
		 : unseen	    ? "it records no owner, and a running thread has no stack"
			  : "it records no owner, and no thread's code is seen to release it");
}

static void find_holders(struct picture *picture, struct lock_entry *entry)
{
	struct inquest inquest = {picture, entry, {0}, false};
	// The count only guards against a mistake if the true holder has been heard too.
	question(&inquest, false, STOP_FOR_ADDRESSES);
	// A waiter holds the lock only if it is deadlocked on it.
	if (is_short_of_holders(&inquest))
		question(&inquest, true, NO_STOPS);
	if (is_short_of_holders(&inquest))
		question(&inquest, false, STOP_FOR_ANY_REGISTER);
	if (is_short_of_holders(&inquest))
		question(&inquest, true, STOP_FOR_ADDRESSES);

	enum lock_mode mode;
	size_t expected = holders_expected(&inquest, &mode), found = inquest.suspects.count;
	if (found > expected)
		add_note(&inquest,
			 "more threads seem to hold it than its word allows, so none is named");
	else if (!found)
		explain_failure(&inquest);
	for (size_t i = 0; i < found && found <= expected; i++)
		accuse(&inquest, &inquest.suspects.at[i], mode);
	entry->lock->more_holders = found != expected;
	vec_free(&inquest.suspects);
}

static void mark_frames(struct picture *picture, struct lock_entry *entry)
{
	vec_each (holder, &entry->lock->holders) {
		struct task *task = holder->actor ? picture->tasks.at[holder->actor->index] : NULL;
		if (!task || task->process != &entry->process->state ||
		    picture->inference_steps > STEPS_PER_LOOK)
			continue;
		struct hold hold = ask(picture, entry, task, &entry->reading.rule);
		if (hold.holds)
			holder->frame = holding_frame(task, &hold);
	}
}

void picture_infer(struct picture *picture, struct lock_entry *entry)
{
	const struct reading *reading = &entry->reading;
	if (entry->lock->state != LOCK_HELD || !(reading->rule.word || reading->rule.releases))
		return;
	if (entry->lock->holders.count)
		mark_frames(picture, entry);
	else if (reading->unnamed_holders)
		find_holders(picture, entry);
}
