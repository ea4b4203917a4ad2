#include "resolve/chains.h"

#include "analysis/events.h"
#include "analysis/graph.h"
#include "analysis/waits.h"
#include "os/process_tree.h"

// Where any holder can end the wait, one that is free to act is the end of the chain.
static bool has_free_holder(const struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		const struct actor *thread = holder->actor;
		if (lock->any_holder && thread &&
		    (!thread->waits_for || thread->waits_for->kind->role == ROLE_EVENT))
			return true;
	}
	return false;
}

enum { UNREACHED, REACHED, BEHIND_LOCK };

// Most waits for a pipe or a child are over before we could read the other process.
static bool is_worth_following(const struct resolver *resolver, const struct actor *waiter)
{
	return !resolver->options.brief || has_lasted(waiter, resolver->options.settle_s / 2);
}

// For each lock: whether a chain from a named process leads to it, and whether through a lock.
static unsigned char *trace_chains(const struct resolver *resolver, const struct snapshot *snapshot)
{
	unsigned char *marks = allocate(snapshot->locks.count + 1, 1);
	VEC(const struct lock *) open = {0};
	vec_each (thread, &snapshot->actors) {
		const struct lock *lock = (*thread)->waits_for;
		if (!lock || marks[lock->index] ||
		    snapshot_process(snapshot, (*thread)->pid)->followed)
			continue;
		marks[lock->index] =
			lock->kind->role == ROLE_LOCK || (lock->kind->stalls &&
							  is_worth_following(resolver, *thread))
				? BEHIND_LOCK
				: REACHED;
		vec_push(&open, lock);
	}
	while (open.count) {
		const struct lock *lock = open.at[--open.count];
		if (has_free_holder(lock))
			continue;
		vec_each (holder, &lock->holders) {
			const struct lock *next = holder->actor ? holder->actor->waits_for : NULL;
			if (next && marks[next->index] < marks[lock->index]) {
				marks[next->index] = marks[lock->index];
				vec_push(&open, next);
			}
		}
	}
	vec_free(&open);
	return marks;
}

// Whoever feeds a program's input, such as the shell that started it, has simply nothing to say.
// Its own child may be worth sampling.
static bool explains_lock(const struct resolver *resolver, const unsigned char *marks,
			  const struct lock *lock, const struct holder *holder)
{
	return marks[lock->index] == BEHIND_LOCK &&
	       (!lock->kind->other_end || lock->kind->stalls || lock->awaits_answer ||
		(holder->tid == holder->pid &&
		 host_parent_of(resolver->processes.at[0]->state.host, holder->pid) == lock->pid));
}

static bool has_outside_holder(const struct resolver *resolver, const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (!holder->actor && holder->pid && !holder->gone &&
		    !resolver_find(resolver, holder->pid))
			return true;
	return false;
}

static bool awaits_outcome(const struct resolver *resolver, const struct lock *lock)
{
	return (lock->kind == &kind_child || lock->awaits_answer) && lock->waiters.count &&
	       !resolver->may_carry && is_worth_following(resolver, lock->waiters.at->actor);
}

// The processes whose end or answer a named one waits for, however indirectly, after those named.
static pid_list list_awaited(const struct resolver *resolver, const struct snapshot *snapshot)
{
	pid_list pids = {0};
	vec_each (process, &snapshot->processes)
		if (!process->followed)
			vec_push(&pids, process->pid);
	for (size_t known = 0; known < pids.count;) {
		known = pids.count;
		vec_each (lock, &snapshot->locks) {
			if (!awaits_outcome(resolver, *lock) || !pid_list_has(&pids, (*lock)->pid))
				continue;
			vec_each (holder, &(*lock)->holders)
				if (holder->actor && !pid_list_has(&pids, holder->pid))
					vec_push(&pids, holder->pid);
		}
	}
	return pids;
}

// Whether it has, or may come to have, a finding or something unseen.
static bool is_troubled(const struct snapshot *snapshot, pid_t pid)
{
	vec_each (unseen, &snapshot->unseen)
		if (unseen->pid == pid)
			return true;
	vec_each (each, &snapshot->actors) {
		const struct actor *actor = *each;
		if (actor->pid == pid && (actor->remedy || actor->misgiving.why ||
					  actor->enclosed || actor->expects_result ||
					  (actor->waits_for && (lock_can_stall(actor->waits_for) ||
								waits_in_mpi(actor)))))
			return true;
	}
	return false;
}

static void add_troubled(const struct resolver *resolver, const struct snapshot *snapshot,
			 pid_list *ret)
{
	pid_list awaited = list_awaited(resolver, snapshot);
	vec_each (pid, &awaited)
		if (snapshot_followed(snapshot, *pid) && is_troubled(snapshot, *pid))
			vec_push(ret, *pid);
	vec_each (lock, &snapshot->locks)
		if ((*lock)->kind == &kind_child && lock_can_stall(*lock))
			vec_push(ret, (*lock)->holders.at->pid);
	// And those through which the waits lead there.
	for (size_t i = 0; i < ret->count; i++)
		vec_each (lock, &snapshot->locks)
			vec_each (holder, &(*lock)->holders)
				if (holder->pid == ret->at[i] && awaits_outcome(resolver, *lock) &&
				    pid_list_has(&awaited, (*lock)->pid) &&
				    !pid_list_has(ret, (*lock)->pid))
					vec_push(ret, (*lock)->pid);
	vec_free(&awaited);
}

void chains_ask_for_holders(struct resolver *resolver, const struct snapshot *snapshot)
{
	AUTO_FREE unsigned char *marks = NULL;
	pid_list awaited = {0};
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		if (!has_outside_holder(resolver, lock))
			continue;
		if (!marks) {
			marks = trace_chains(resolver, snapshot);
			awaited = list_awaited(resolver, snapshot);
		}
		bool is_awaited =
			awaits_outcome(resolver, lock) && pid_list_has(&awaited, lock->pid);
		bool explains = false;
		vec_each (holder, &lock->holders)
			explains |= explains_lock(resolver, marks, lock, holder);
		if (explains || is_awaited || (marks[lock->index] && !has_free_holder(lock)))
			vec_push(&resolver->needs, (struct need){.kind = NEED_HOLDERS,
								 .lock = lock,
								 .explains = explains,
								 .awaited = is_awaited});
	}
	vec_free(&awaited);
}

pid_list chains_explaining(const struct resolver *resolver, const struct snapshot *snapshot)
{
	pid_list pids = {0};
	add_troubled(resolver, snapshot, &pids);
	AUTO_FREE unsigned char *marks = trace_chains(resolver, snapshot);
	vec_each (lock, &snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (explains_lock(resolver, marks, *lock, holder))
				vec_push(&pids, holder->pid);
			else if ((*lock)->kind->stalls && holder->actor &&
				 !snapshot_followed(snapshot, holder->pid))
				vec_push(&pids, (*lock)->pid);
	vec_each (finding, &snapshot->findings) {
		bool reached = false;
		vec_each (lock, &finding->locks)
			reached |= marks[(*lock)->index];
		if (!reached)
			continue;
		if (finding->root)
			vec_push(&pids, finding->root->pid);
		vec_each (actor, &finding->actors)
			vec_push(&pids, (*actor)->pid);
		vec_each (actor, &finding->queued)
			vec_push(&pids, (*actor)->pid);
	}
	return pids;
}

static void note_cycle(const node_list *cycle, void *context)
{
	vec_each (node, cycle)
		if ((*node)->lock)
			((bool *)context)[(*node)->lock->index] = true;
}

bool chains_need_sweep(const struct resolver *resolver, struct snapshot *snapshot)
{
	if (!resolver->unswept.count)
		return false;
	AUTO_FREE bool *in_cycle = allocate(snapshot->locks.count, sizeof(bool));
	vec_each (lock, &resolver->unswept)
		(*lock)->more_holders = false;
	struct graph graph;
	graph_init(&graph, snapshot);
	graph_mark_stuck(&graph, true);
	graph_cycles(&graph, note_cycle, in_cycle);
	graph_deinit(&graph);
	bool wanted = false;
	vec_each (lock, &resolver->unswept) {
		(*lock)->more_holders = true;
		wanted |= in_cycle[(*lock)->index];
	}
	return wanted;
}
