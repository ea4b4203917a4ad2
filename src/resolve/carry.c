#include "resolve/carry.h"

#include "base/clock.h"
#include "resolve/threads.h"

// Findings, and their sentences, are no older than this.
static const double REBUILD_S = 0.25;

static bool stays_while_waiters_sleep(const struct lock_entry *entry)
{
	const struct lock *lock = entry->lock;
	vec_each (holder, &lock->holders)
		if (holder->evidence != EVIDENCE_READ)
			return false; // it rests on a stack, which may change
	if (!lock->waiters.count)
		return !lock->holders.count;
	return lock->kind->role != ROLE_LOCK ||
	       (entry->quiet && !entry->bygone && lock->holders.count == 1);
}

void carry_forget(struct resolver *resolver)
{
	snapshot_release(resolver->carried);
	resolver->carried = NULL;
}

void carry_keep(const struct builder *builder)
{
	struct resolver *resolver = builder->resolver;
	bool stays = resolver->may_carry && !resolver->unproven && !resolver->polls.count &&
		     !resolver->options.all_locks && !resolver->options.lock_count;
	vec_each (entry, &builder->entries)
		stays = stays && stays_while_waiters_sleep(*entry);
	carry_forget(resolver);
	resolver->carried = stays ? snapshot_retain(builder->snapshot) : NULL;
	resolver->carried_warnings = builder->snapshot->warnings.count;
	resolver->built_at = resolver->round_began;
}

static bool fits(const struct resolver *resolver, const struct task *task,
		 const struct actor *actor)
{
	if (actor_tid(actor) != task->sample.tid || !actor->waits_for != !task->wait.family)
		return false;
	return !actor->waits_for ||
	       (task->sample.blocked && !task->wait.polling &&
		task->age.since <= resolver->built_at && task->sample.state == actor->state);
}

static bool all_fit(const struct resolver *resolver, const struct snapshot *snapshot)
{
	size_t next = 0;
	vec_each (process, &resolver->processes) {
		const struct process_state *state = &(*process)->state;
		if ((*process)->recent.count || state->mapped_at > resolver->built_at ||
		    state->tasks.count > snapshot->actors.count - next)
			return false;
		vec_each (task, &state->tasks)
			if (!fits(resolver, *task, snapshot->actors.at[next++]))
				return false;
	}
	return next == snapshot->actors.count;
}

struct snapshot *carry_over(struct resolver *resolver)
{
	struct snapshot *snapshot = resolver->carried;
	if (!snapshot || !resolver->may_carry || snapshot->references > 1 ||
	    resolver->now - resolver->built_at > REBUILD_S || !all_fit(resolver, snapshot))
		return NULL;
	double passed_s = resolver->now - resolver->first_pass - snapshot->watched_s;
	snapshot->warnings.count = resolver->carried_warnings; // its user adds the others
	snapshot->time = clock_wall();
	snapshot->watched_s += passed_s;
	struct actor **actor = snapshot->actors.at;
	vec_each (process, &resolver->processes)
		vec_each (task, &(*process)->state.tasks)
			refresh_thread(snapshot, (*actor++)->thread, *task);
	vec_each (lock, &snapshot->locks)
		(*lock)->unchanged_s += (*lock)->waiters.count ? passed_s : 0;
	return snapshot_retain(snapshot);
}
