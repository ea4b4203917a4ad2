#include "analysis/findings.h"

#include "analysis/graph.h"
#include "analysis/standstill.h"
#include "analysis/summary.h"

// One look proves a lost wake-up only if every thread has been asleep for this long.
static const double LONG_ASLEEP_S = 1;

struct analysis {
	struct snapshot *snapshot;
	struct graph graph;
	double settle_s;
	bool at_rest;
	bool *explained; // by thread index: it is part of a finding
};

static bool could_owe_a_wake_up(const struct actor *actor)
{
	return (actor->thread && actor->thread->starved) || actor->state == THREAD_STOPPED ||
	       actor->state == THREAD_UNINTERRUPTIBLE;
}

bool lock_is_motionless(const struct snapshot *snapshot, const struct lock *lock, double settle_s)
{
	if (settle_s <= 0 || lock->unchanged_s < settle_s || !lock->waiters.count)
		return false;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->watched_s < settle_s || waiter->actor->state != THREAD_PARKED)
			return false;
	vec_each (actor, &snapshot->actors)
		if (could_owe_a_wake_up(*actor))
			return false;
	return true;
}

static bool everyone_is_long_asleep(const struct snapshot *snapshot)
{
	vec_each (actor, &snapshot->actors)
		if ((*actor)->state != THREAD_EXITED &&
		    ((*actor)->state != THREAD_PARKED || !((*actor)->parked_s >= LONG_ASLEEP_S)))
			return false;
	return true;
}

static bool has_steady_waiter(const struct lock *lock, bool must_be_untimed)
{
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->steady && !(must_be_untimed && waiter->actor->timed))
			return true;
	return false;
}

static bool is_orphaned(const struct lock *lock)
{
	size_t gone = 0;
	vec_each (holder, &lock->holders)
		gone += holder->gone;
	return gone && (!lock->any_holder || (gone == lock->holders.count && !lock->more_holders));
}

static bool has_lost_wake_up(const struct analysis *analysis, const struct lock *lock)
{
	if (lock->state != LOCK_FREE || lock->kind->role != ROLE_LOCK ||
	    !has_steady_waiter(lock, true))
		return false;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->spinning)
			return false;
	return lock_is_motionless(analysis->snapshot, lock, analysis->settle_s) ||
	       everyone_is_long_asleep(analysis->snapshot);
}

static struct finding *add_finding(struct analysis *analysis, enum finding_kind kind)
{
	vec_push(&analysis->snapshot->findings, (struct finding){.kind = kind});
	return vec_last(&analysis->snapshot->findings);
}

static void add_member(struct analysis *analysis, struct finding *finding, struct actor *actor)
{
	vec_push(&finding->actors, actor);
	analysis->explained[actor->index] = true;
}

static void add_lock(struct finding *finding, struct lock *lock)
{
	vec_push(&finding->locks, lock);
	vec_each (holder, &lock->holders)
		finding->inferred |= holder->evidence == EVIDENCE_INFERRED;
}

static void add_deadlock(const node_list *cycle, void *context)
{
	struct finding *finding = add_finding(context, FINDING_DEADLOCK);
	vec_each (node, cycle) {
		if ((*node)->actor)
			add_member(context, finding, (*node)->actor);
		else
			add_lock(finding, (*node)->lock);
	}
}

static struct finding *add_about_lock(struct analysis *analysis, enum finding_kind kind,
				      struct lock *lock)
{
	struct finding *finding = add_finding(analysis, kind);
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

// Everyone who waits, however indirectly, for the finding's threads.
static void add_queue(struct analysis *analysis, struct finding *finding)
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

static bool is_stalled(const struct analysis *analysis, const struct lock *lock)
{
	if (lock->kind->role != ROLE_LOCK || analysis->settle_s <= 0 ||
	    lock->unchanged_s < analysis->settle_s)
		return false;
	// Signals and timeouts keep restarting a wait, but a holder that never woke let nobody in.
	const struct actor *holder = sole_holder(lock);
	bool holder_slept = holder && holder->state == THREAD_PARKED && !holder->spinning &&
			    holder->watched_s >= analysis->settle_s;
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
	do {
		graph_gate(graph, lock, MODE_EXCLUSIVE)->mark = graph->last_mark;
		const struct holder *holder = telling_holder(lock);
		bool one_way = !lock->any_holder || lock->holders.count == 1;
		lock = one_way && holder && holder->actor ? holder->actor->waits_for : NULL;
		if (!lock || graph_gate(graph, lock, MODE_EXCLUSIVE)->mark == graph->last_mark)
			return NULL;
	} while (!is_stalled(analysis, lock));
	return lock;
}

// The stalled lock nearest to the root of the chain that starts at lock.
static struct lock *head_of_chain(struct analysis *analysis, struct lock *lock)
{
	analysis->graph.last_mark++;
	for (struct lock *next; (next = next_stalled(analysis, lock));)
		lock = next;
	return lock;
}

static bool heads_a_chain(struct analysis *analysis, struct lock *lock)
{
	if (analysis->at_rest)
		return lock->kind->role == ROLE_LOCK && lock->waiters.count;
	analysis->graph.last_mark++;
	return is_stalled(analysis, lock) && !next_stalled(analysis, lock);
}

// The cycle runs from a waiter to the root, which needs that waiter as much as any other thread.
static void find_standstills(struct analysis *analysis)
{
	pid_t judged = -1;
	bool at_standstill = false;
	vec_each (entry, &analysis->snapshot->locks) {
		struct lock *lock = *entry;
		if (!lock->is_private || !heads_a_chain(analysis, lock))
			continue;
		if (lock->pid != judged)
			at_standstill = process_is_at_standstill(analysis->snapshot, lock->pid,
								 analysis->settle_s);
		judged = lock->pid;
		struct actor *root =
			at_standstill ? standstill_root(analysis->snapshot, lock) : NULL;
		if (!root || analysis->explained[root->index])
			continue;
		struct finding *finding = add_finding(analysis, FINDING_DEADLOCK);
		for (struct actor *member = lock->waiters.at->actor; member;
		     member = member == root ? NULL : sole_holder(member->waits_for)) {
			add_member(analysis, finding, member);
			add_lock(finding, member->waits_for);
		}
	}
}

static void find_stalls(struct analysis *analysis)
{
	vec_each (lock, &analysis->snapshot->locks) {
		// Each round explains the waiters of one lock, so this ends.
		while (is_stalled(analysis, *lock))
			add_queue(analysis, add_about_lock(analysis, FINDING_STALL,
							   head_of_chain(analysis, *lock)));
	}
}

static void find_dead_ends(struct analysis *analysis, enum finding_kind kind)
{
	vec_each (entry, &analysis->snapshot->locks) {
		struct lock *lock = *entry;
		bool found = kind == FINDING_ORPHANED	   ? is_orphaned(lock)
			     : kind == FINDING_LOST_WAKEUP ? has_lost_wake_up(analysis, lock)
							   : lock->state == LOCK_INVALID;
		if (found && has_steady_waiter(lock, false))
			add_about_lock(analysis, kind, lock);
	}
}

static void note_unproven(const node_list *cycle, void *context)
{
	// Looking again at once does not help a cycle that needs watching.
	bool moved = false, needs_watching = false;
	vec_each (node, cycle) {
		const struct actor *actor = (*node)->actor;
		moved |= actor && !actor->steady;
		needs_watching |= actor && actor->spinning;
	}
	((struct verdict *)context)->unproven_cycle |= moved && !needs_watching;
}

static struct verdict analyse(struct snapshot *snapshot, double settle_s, bool at_rest)
{
	struct analysis analysis = {.snapshot = snapshot, .settle_s = settle_s, .at_rest = at_rest};
	struct verdict verdict = {0};
	analysis.explained = allocate(snapshot->actors.count, sizeof(bool));
	graph_init(&analysis.graph, snapshot);

	graph_mark_stuck(&analysis.graph, false);
	graph_cycles(&analysis.graph, note_unproven, &verdict);
	graph_mark_stuck(&analysis.graph, true);
	graph_cycles(&analysis.graph, add_deadlock, &analysis);
	if (!snapshot->findings.count)
		find_standstills(&analysis);
	find_dead_ends(&analysis, FINDING_ORPHANED);
	find_dead_ends(&analysis, FINDING_LOST_WAKEUP);
	find_dead_ends(&analysis, FINDING_INVALID_LOCK);
	vec_each (finding, &snapshot->findings)
		add_queue(&analysis, finding);
	find_stalls(&analysis);
	vec_each (finding, &snapshot->findings)
		summarise(snapshot, finding);

	graph_deinit(&analysis.graph);
	free(analysis.explained);
	return verdict;
}

struct verdict find_hangs(struct snapshot *snapshot, double settle_s)
{
	return analyse(snapshot, settle_s, false);
}

void find_hangs_at_rest(struct snapshot *snapshot)
{
	snapshot_drop_findings(snapshot);
	analyse(snapshot, 0, true);
}
