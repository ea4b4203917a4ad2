// Threads wait for events that no thread can signal: all are asleep, or their code never would.
#include "analysis/events.h"
#include "analysis/search.h"
#include "analysis/sentence.h"

struct tally {
	size_t held_up, expecting, bystanders, results;
	struct actor *lock_waiter; // the first that is behind an event
	struct lock *barrier;
	struct lock *rest; // where the first idle worker waits
	bool joined, other_events, other_rests;
};

static bool is_proven(const struct analysis *analysis, const struct crew *crew, struct tally *ret)
{
	const struct snapshot *snapshot = analysis->snapshot;
	*ret = (struct tally){0};
	if (!crew->process->at_standstill)
		return false;
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		struct actor *actor = *each;
		if (!actor->enclosed) {
			ret->bystanders += actor->thread && actor->state != THREAD_EXITED;
			continue;
		}
		if (analysis->explained[actor->index] || !actor->steady ||
		    !(analysis->at_rest || has_lasted(actor, analysis->settle_s)))
			return false;
		struct lock *lock = actor->waits_for;
		bool on_event = waits_for_event(actor),
		     held_up = is_held_up_by_event(snapshot, actor);
		ret->held_up += held_up || is_main_thread(actor);
		ret->expecting += on_event && held_up && !is_main_thread(actor);
		if (on_event && !held_up && !is_main_thread(actor)) {
			ret->rest = ret->rest ?: lock;
			ret->other_rests |= lock != ret->rest;
		}
		ret->results += on_event && held_up;
		ret->joined |= held_up && lock->kind == &kind_join;
		if (held_up && lock->kind->role == ROLE_LOCK && !on_event && !ret->lock_waiter)
			ret->lock_waiter = actor;
		if (lock->kind->is_barrier && !ret->barrier)
			ret->barrier = lock;
		ret->other_events |= on_event && lock != ret->barrier;
	}
	// A pool that has never had work looks like one that missed its last wake-up.
	if (!ret->results && !ret->lock_waiter && !ret->other_rests &&
	    !(crew->process->lost_threads && waits_for_event(*crew->begin)))
		return false;
	// One thread that waits for ever beside others may be meant to, as for a sign to shut down.
	return !ret->bystanders || ret->lock_waiter || ret->joined || ret->held_up > 1;
}

static void add_waiter(struct analysis *analysis, struct finding *finding, struct actor *actor)
{
	add_member(analysis, finding, actor);
	struct node *gate = graph_gate(&analysis->graph, actor->waits_for, MODE_EXCLUSIVE);
	if (gate->mark != analysis->graph.last_mark)
		add_lock(finding, actor->waits_for);
	gate->mark = analysis->graph.last_mark;
}

// Idle workers are no part of it, unless there is nobody else. Nor is a main thread that only waits
// for the others' results.
static void add_event_waiters(struct analysis *analysis, const struct crew *crew,
			      const struct tally *tally)
{
	struct finding *finding = add_finding(analysis);
	analysis->graph.last_mark++;
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		struct actor *actor = *each;
		if (!actor->enclosed || !waits_for_event(actor))
			continue;
		bool expects = is_held_up_by_event(analysis->snapshot, actor);
		bool behind = tally->expecting && is_main_thread(actor) &&
			      !actor->waits_for->kind->is_barrier &&
			      actor->waits_for->kind->role != ROLE_LOCK;
		if (behind) {
			analysis->explained[actor->index] = true;
			vec_push(&finding->queued, actor);
		} else if (expects || !tally->results) {
			add_waiter(analysis, finding, actor);
		}
	}
}

// The cycle runs from a waiter to the root, which needs that waiter as much as any other thread.
static void add_chain(struct analysis *analysis, struct actor *first)
{
	struct actor *root = event_waiter_behind(analysis->snapshot, first->waits_for);
	// Start at the lock that the root itself holds, if there is one.
	vec_each (lock, &root->holds)
		if ((*lock)->kind->role == ROLE_LOCK && (*lock)->waiters.count &&
		    (*lock)->waiters.at->actor->enclosed && sole_holder(*lock) == root)
			first = (*lock)->waiters.at->actor;
	struct finding *finding = add_finding(analysis);
	analysis->graph.last_mark++;
	for (struct actor *member = first; member;
	     member = member == root ? NULL : sole_holder(member->waits_for))
		add_waiter(analysis, finding, member);
}

static bool is_deserted(const struct crew *crew, const struct tally *tally)
{
	return !tally->lock_waiter &&
	       (crew->process->lost_threads || (tally->barrier && !tally->other_events));
}

static void find_as(struct analysis *analysis, bool deserted)
{
	struct tally tally;
	for (struct crew crew = {0}; crew_next(analysis->snapshot, &crew);) {
		if (!is_proven(analysis, &crew, &tally) || is_deserted(&crew, &tally) != deserted)
			continue;
		if (tally.lock_waiter)
			add_chain(analysis, tally.lock_waiter);
		else
			add_event_waiters(analysis, &crew, &tally);
	}
}

static void find_standstill(struct analysis *analysis)
{
	find_as(analysis, false);
}

static void find_deserted(struct analysis *analysis)
{
	find_as(analysis, true);
}

static void summarise_standstill(FILE *out, const struct snapshot *snapshot,
				 const struct finding *finding)
{
	const struct actor *first = finding->actors.at[0], *last = *vec_last(&finding->actors);
	const struct holder *holder = lock_holder(first->waits_for, last);
	if (holder && first != last && !waits_for_event(first)) {
		put_actor(out, snapshot, first);
		fprintf(out, " waits for %s, %s ", lock_label(first->waits_for).text,
			held_by(first->waits_for, holder));
		put_holder(out, snapshot, holder);
		fprintf(out, ", which is %s", actor_doing(last));
	} else {
		put_each_wait(out, snapshot, finding);
	}
	fprintf(out, "; no %s can end %s, as all that might are blocked", first->noun,
		finding->locks.count > 1 && waits_for_event(first) ? "those waits" : "that wait");
	put_queue(out, finding, true);
}

static void advise_standstill(FILE *out, const struct snapshot *snapshot,
			      const struct finding *finding)
{
	(void)snapshot;
	const struct actor *first = finding->actors.at[0];
	if (!waits_for_event(first))
		fprintf(out, "release %s before that wait", lock_label(first->waits_for).text);
	else if (first->waits_for->kind->advice)
		fputs(first->waits_for->kind->advice, out);
	else if (first->waits_for->kind->role == ROLE_LOCK)
		fputs("take these in one order everywhere, and post each on every path", out);
	else if (first->expects_result && first->thread)
		fputs("keep a pool's task or an event loop from waiting for work that only these "
		      "threads would run",
		      out);
	else
		fputs("look for a signal that was never sent, or sent before the wait began", out);
	fputs("; the process will not recover, so restart it", out);
}

static void summarise_deserted(FILE *out, const struct snapshot *snapshot,
			       const struct finding *finding)
{
	put_each_wait(out, snapshot, finding);
	const struct lock *lock = finding->locks.at[0];
	if (lock->kind->is_barrier && lock->note)
		fprintf(out, " (%s)", lock->note);
	fputs(lock->kind->is_barrier
		      ? ", but no thread is left that could arrive"
		      : ", but fork left the threads that could end the wait in the parent",
	      out);
	put_queue(out, finding, true);
}

static void advise_deserted(FILE *out, const struct snapshot *snapshot,
			    const struct finding *finding)
{
	(void)snapshot;
	fputs(finding->locks.at[0]->kind->is_barrier
		      ? "look for a member that returned, threw or was never started; then restart "
			"it"
		      : "start the pool again in the child, or use exec or posix_spawn",
	      out);
}

const struct finding_kind finding_standstill = {
	.name = "deadlock",
	.cause = "standstill",
	.heading = "DEADLOCK",
	.noun = "deadlock",
	.number = 0,
	.is_hang = true,
	.is_cycle = true,
	.find = find_standstill,
	.summarise = summarise_standstill,
	.advise = advise_standstill,
};

const struct finding_kind finding_deserted = {
	.name = "orphaned",
	.cause = "deserted",
	.heading = "ORPHANED",
	.noun = "orphaned wait",
	.number = 1,
	.is_hang = true,
	.find = find_deserted,
	.summarise = summarise_deserted,
	.advise = advise_deserted,
};
