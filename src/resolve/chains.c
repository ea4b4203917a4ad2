#include "resolve/chains.h"

#include "analysis/graph.h"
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

// For each lock: whether a chain from a named process leads to it, and whether through a lock.
static unsigned char *trace_chains(const struct snapshot *snapshot)
{
	unsigned char *marks = allocate(snapshot->locks.count + 1, 1);
	VEC(const struct lock *) open = {0};
	vec_each (thread, &snapshot->actors) {
		const struct lock *lock = (*thread)->waits_for;
		if (!lock || marks[lock->index] ||
		    snapshot_process(snapshot, (*thread)->pid)->followed)
			continue;
		marks[lock->index] = lock->kind->role == ROLE_LOCK ? BEHIND_LOCK : REACHED;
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
	       (lock->kind != &kind_empty_pipe ||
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

void chains_ask_for_holders(struct resolver *resolver, const struct snapshot *snapshot)
{
	AUTO_FREE unsigned char *marks = NULL;
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		if (!has_outside_holder(resolver, lock))
			continue;
		marks = marks ?: trace_chains(snapshot);
		bool explains = false;
		vec_each (holder, &lock->holders)
			explains |= explains_lock(resolver, marks, lock, holder);
		if (explains || (marks[lock->index] && !has_free_holder(lock)))
			vec_push(&resolver->needs, (struct need){.kind = NEED_HOLDERS,
								 .lock = lock,
								 .explains = explains});
	}
}

pid_list chains_explaining(const struct resolver *resolver, const struct snapshot *snapshot)
{
	pid_list pids = {0};
	AUTO_FREE unsigned char *marks = trace_chains(snapshot);
	vec_each (lock, &snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (explains_lock(resolver, marks, *lock, holder))
				vec_push(&pids, holder->pid);
	vec_each (finding, &snapshot->findings) {
		bool reached = false;
		vec_each (lock, &finding->locks)
			reached |= marks[(*lock)->index];
		if (!reached || !finding->kind->is_hang)
			continue;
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
