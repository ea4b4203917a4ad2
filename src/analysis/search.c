#include "analysis/search.h"

struct finding *add_finding(struct analysis *analysis)
{
	vec_push(&analysis->snapshot->findings, (struct finding){.kind = analysis->kind});
	return vec_last(&analysis->snapshot->findings);
}

void add_member(struct analysis *analysis, struct finding *finding, struct actor *actor)
{
	vec_push(&finding->actors, actor);
	analysis->explained[actor->index] = true;
}

void add_lock(struct finding *finding, struct lock *lock)
{
	vec_push(&finding->locks, lock);
	vec_each (holder, &lock->holders)
		finding->inferred |= holder->evidence == EVIDENCE_INFERRED;
}

struct finding *add_about_lock(struct analysis *analysis, struct lock *lock)
{
	struct finding *finding = add_finding(analysis);
	add_lock(finding, lock);
	vec_each (waiter, &lock->waiters)
		add_member(analysis, finding, waiter->actor);
	return finding;
}

static bool all_holders_explained(const struct analysis *analysis, const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (!holder->gone && !(holder->actor && analysis->explained[holder->actor->index]))
			return false;
	return !lock->more_holders;
}

void add_queue(struct analysis *analysis, struct finding *finding)
{
	size_t mark = ++analysis->graph.last_mark;
	for (size_t i = 0; i < finding->actors.count + finding->queued.count; i++) {
		const struct actor *ahead = i < finding->actors.count
						    ? finding->actors.at[i]
						    : finding->queued.at[i - finding->actors.count];
		vec_each (gate, &graph_actor(&analysis->graph, ahead)->previous) {
			if ((*gate)->mark == mark ||
			    ((*gate)->any && !all_holders_explained(analysis, (*gate)->lock)))
				continue;
			(*gate)->mark = mark;
			vec_each (behind, &(*gate)->previous) {
				struct actor *actor = (*behind)->actor;
				if (analysis->explained[actor->index])
					continue;
				analysis->explained[actor->index] = true;
				vec_push(&finding->queued, actor);
			}
		}
	}
}

bool has_steady_waiter(const struct lock *lock, bool must_be_untimed)
{
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->steady && !(must_be_untimed && waiter->actor->timed))
			return true;
	return false;
}

bool is_stalled(const struct analysis *analysis, const struct lock *lock)
{
	bool halted = holders_are_halted(lock);
	if (!halted && (analysis->settle_s <= 0 || lock->unchanged_s < analysis->settle_s ||
			!lock_can_stall(lock)))
		return false;
	// Signals and timeouts keep restarting a wait, but a holder that never woke let nobody in.
	const struct actor *holder = sole_holder(lock);
	bool holder_slept =
		halted || (holder && holder->state == THREAD_PARKED && !holder->spinning &&
			   holder->watched_s >= analysis->settle_s);
	vec_each (waiter, &lock->waiters)
		if ((holder_slept || waiter->actor->watched_s >= analysis->settle_s) &&
		    !analysis->explained[waiter->actor->index])
			return true;
	return false;
}

// The next stalled lock on the chain that starts at lock, or NULL. Those that bear the graph's last
// mark have been passed already.
static struct lock *next_stalled(struct analysis *analysis, struct lock *lock)
{
	struct graph *graph = &analysis->graph;
	bool is_lock = lock->kind->role == ROLE_LOCK; // then a pipe further on only explains it
	do {
		graph_gate(graph, lock, MODE_EXCLUSIVE)->mark = graph->last_mark;
		const struct holder *holder = telling_holder(lock);
		bool one_way = !lock->any_holder || lock->holders.count == 1 || lock_releaser(lock);
		lock = one_way && holder && holder->actor ? holder->actor->waits_for : NULL;
		if (!lock || graph_gate(graph, lock, MODE_EXCLUSIVE)->mark == graph->last_mark)
			return NULL;
	} while ((is_lock && lock->kind->role != ROLE_LOCK) || !is_stalled(analysis, lock));
	return lock;
}

struct lock *head_of_chain(struct analysis *analysis, struct lock *lock)
{
	analysis->graph.last_mark++;
	for (struct lock *next; (next = next_stalled(analysis, lock));)
		lock = next;
	return lock;
}
