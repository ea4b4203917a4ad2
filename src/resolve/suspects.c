#include "resolve/suspects.h"

#include "base/intern.h"
#include "infer/behind.h"
#include "infer/track_record.h"
#include "resolve/history.h"
#include "resolve/tasks.h"

// What a sleeper's code says is kept, so work that does not fit in one pass goes on in the next.
enum { STEPS_PER_PASS = 3000000, STOPS_PER_PASS = 512, MAX_KNOWN_HOLDS = 64 };

bool is_out_of_steps(const struct resolver *resolver)
{
	return resolver->inference.steps > STEPS_PER_PASS;
}

struct hold ask_about_hold(const struct lock_entry *entry, struct task *task,
			   const struct lock_rule *rule, enum hold_question asked)
{
	vec_each (known, &task->holds)
		if (known->address == entry->wait.address && known->value == rule->value &&
		    known->asked == asked)
			return known->hold;
	long steps_left = 0;
	struct sought_lock lock = {rule, entry->wait.address, entry->wait.size};
	struct hold hold =
		asked >= HAS_TAKEN
			? infer_hold_from_past(task, &lock, asked == HAS_TAKEN_AND_MAY_RELEASE,
					       &steps_left)
			: infer_hold(task, &lock, asked == WHERE_IT_RELEASES, &steps_left);
	entry->process->resolver->inference.steps -= steps_left;
	if (asked == WILL_RELEASE)
		track_record_add(task, lock.address, hold.holds, (uint64_t)-steps_left);
	if (task->holds.count == MAX_KNOWN_HOLDS)
		task->holds.count = 0;
	vec_push(&task->holds, (struct known_hold){entry->wait.address, rule->value, asked, hold});
	return hold;
}

bool lock_rule_for(const struct lock_entry *entry, const struct task *task, struct lock_rule *ret)
{
	*ret = entry->reading.rule;
	const struct lock_copy *copy = entry_copy_in(entry, &task->sample.locks);
	if (!copy)
		return true;
	struct reading then = entry_inspect(entry, copy->image);
	vec_free(&then.claims);
	*ret = then.rule;
	return then.state == LOCK_HELD && (then.unnamed_holders || !entry->reading.unnamed_holders);
}

void search_question(struct search *search, struct task *task, enum stops stops)
{
	struct resolver *resolver = search->builder->resolver;
	struct lock_rule rule;
	vec_each (suspect, &search->suspects)
		if (suspect->task == task)
			return;
	if (search->is_brief &&
	    track_record_clears(task, search->entry->wait.address, resolver->now))
		return;
	search->cut_short = is_out_of_steps(resolver);
	bool outdated = task->sample.earlier &&
			!history_reaches(resolver, search->entry->lock, task->sample.armed_at);
	if (search->cut_short || outdated || !lock_rule_for(search->entry, task, &rule))
		return;
	struct hold hold = ask_about_hold(search->entry, task, &rule, WILL_RELEASE);
	search->ran_out |= hold.ran_out;
	bool waits = builder_actor(search->builder, task)->waits_for == search->entry->lock;
	if (search->looks_behind && !hold.holds && (!hold.refuted || waits)) {
		hold = ask_about_hold(search->entry, task, &rule,
				      hold.may_release ? HAS_TAKEN_AND_MAY_RELEASE : HAS_TAKEN);
		search->rivals += !waits && !hold.holds && hold.may_release && !hold.never_took;
		search->is_handed_over |= hold.gave_back;
	}
	search->ran_out |= hold.ran_out;
	bool needs_stop = stops == STOP_FOR_ADDRESSES
				  ? hold.lacks_address
				  : stops == STOP_FOR_ANY_REGISTER && hold.lacks_register;
	if (hold.holds) {
		vec_push(&search->suspects, (struct suspect){task, hold});
	} else if (needs_stop && resolver->inference.stops < STOPS_PER_PASS &&
		   task_ask_for_registers(task)) {
		resolver->inference.stops++;
		search->awaits_registers = true;
	}
}

void search_question_all(struct search *search, bool waiters, enum stops stops)
{
	const struct resolver_process *process = search->entry->process;
	struct actor **actors = search->builder->snapshot->actors.at + process->first_actor;
	for (size_t i = 0; i < process->state.tasks.count && !search->cut_short; i++)
		if ((actors[i]->waits_for == search->entry->lock) == waiters)
			search_question(search, process->state.tasks.at[i], stops);
}

int holding_frame(const struct task *task, const struct hold *hold)
{
	const struct stack *stack = task->stack;
	size_t first = 0, last = 0;
	for (size_t real = 0; last < stack->count; last++) {
		if (stack->frames[last].inlined || stack->frames[last].interpreted)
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
	AUTO_FREE char *reason = format_string(
		hold->by_past ? "its code has taken the lock in %s, and not released it since"
			      : "its code goes on to release the lock in %s, without taking it "
				"first",
		frame_place(&frames[own]).text);
	return intern(reason);
}

void search_accuse(struct search *search, const struct suspect *suspect, enum lock_mode mode)
{
	const struct task *task = suspect->task;
	lock_add_holder(search->entry->lock,
			(struct holder){.pid = task->process->target->pid,
					.tid = task->sample.tid,
					.actor = builder_actor(search->builder, task),
					.mode = mode,
					.evidence = EVIDENCE_INFERRED,
					.reason = explain(task, &suspect->hold),
					.current = true, // the stack is the evidence
					.frame = holding_frame(task, &suspect->hold)});
}
