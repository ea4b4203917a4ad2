#include "resolve/proof.h"

#include "resolve/coroutines.h"
#include "resolve/history.h"

enum { WAITERS_TRIED = 4 }; // of each mode, for one that has stayed
// However short the settle time, a mutex that is passed between threads gets this long.
static const double LEAST_LASTING_S = 0.1;

bool samples_prove_wait(const struct sample *before, const struct sample *after, uint64_t first,
			uint64_t last)
{
	return before->tid == after->tid && before->moment < first && last < after->moment &&
	       before->blocked && !before->stopped && after->blocked &&
	       counters_stood_still(before->counters, after->counters);
}

// A thread that was caught waiting after the lock last changed cannot have had it since. Without a
// count of hand-overs we may have missed a change, and only watching makes that unlikely.
static bool has_kept_polling(const struct resolver *resolver, const struct task *task,
			     const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (resolver->single_moment) {
		// One that has just written its id into the lock is still in the call that takes
		// it.
		const struct holder *holder = lock_holder(lock, actor);
		return !holder || holder->evidence != EVIDENCE_READ || task->sample.blocked;
	}
	double settle_s = resolver->options.settle_s;
	bool has_tried = task->age.napped || task->age.seen_run_ns != task->age.first_run_ns;
	return resolver->now - task->age.seen_at < lock->unchanged_s &&
	       (task->wait.counts_handovers ||
		(has_tried && settle_s > 0 &&
		 fmin(actor->watched_s, lock->unchanged_s) >= settle_s));
}

// False while that waits for a later sample.
static bool judge(struct builder *builder, struct actor *actor)
{
	struct resolver *resolver = builder->resolver;
	struct member *member = &builder->members.at[actor->index];
	const struct task *task = member->task;
	if (member->judged)
		return true;
	if (!task) {
		actor->steady = coroutine_is_steady(builder, actor);
		return member->judged = true;
	}
	const struct sample *sample = &task->sample;
	if (actor->waits_for && task->wait.polling) {
		actor->steady = has_kept_polling(resolver, task, actor);
	} else if (sample->held) {
		actor->steady = sample->blocked || task->resuming;
	} else if (sample->blocked && !member->later) {
		member->later = arena_allocate(&builder->arena, sizeof(*member->later));
		vec_push(&resolver->needs, (struct need){.kind = NEED_LATER_SAMPLE,
							 .process = resolver_process_of(task),
							 .tid = sample->tid,
							 .later = member->later});
		return false;
	} else if (sample->blocked) {
		if (!member->later->moment && resolver->needs.count)
			return false; // asked for in this very round
		actor->steady = samples_prove_wait(sample, member->later, builder->first_reading,
						   builder->last_reading);
	}
	vec_push(&resolver->witnesses, sample->tid);
	return member->judged = true;
}

// Then no cycle passes through it, and it is no dead end.
static bool holders_are_free(const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (!holder->actor || holder->actor->waits_for)
			return false;
	return lock->state == LOCK_HELD && lock->holders.count;
}

// Only holders and one waiter in each mode can take part in a proof, so only they are checked.
static void judge_lock(struct builder *builder, const struct lock_entry *entry)
{
	const struct lock *lock = entry->lock;
	vec_each (holder, &lock->holders)
		if (holder->actor)
			judge(builder, holder->actor);
	vec_each (actor, &entry->assumed_waiting)
		judge(builder, *actor);
	if (lock->state != LOCK_INVALID &&
	    (lock->kind->role == ROLE_EVENT || holders_are_free(lock)))
		return;
	int tries[2][2] = {{0}};
	vec_each (waiter, &lock->waiters) {
		struct actor *actor = waiter->actor;
		int *tried = &tries[actor->wait_mode][actor->timed];
		if ((*tried)++ < WAITERS_TRIED && (!judge(builder, actor) || actor->steady))
			*tried = WAITERS_TRIED;
	}
}

void prove_waits(struct builder *builder)
{
	// A lock that has changed since we read it is part of no hang.
	vec_each (entry, &builder->entries)
		for (size_t i = 0; (*entry)->bygone && i < (*entry)->lock->waiters.count; i++)
			builder->members.at[(*entry)->lock->waiters.at[i].actor->index].judged =
				true;
	vec_each (entry, &builder->entries)
		if (!(*entry)->bygone)
			judge_lock(builder, *entry);
	vec_each (actor, &builder->snapshot->actors)
		if ((*actor)->enclosed)
			judge(builder, *actor);
}

// A waiter that turns out to own the lock has got it since we saw it wait.
static void drop_stale_wait(struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		struct actor *actor = holder->actor;
		if (!actor_tid(actor) || actor->waits_for != lock || actor->steady ||
		    actor->spinning || holder->mode == MODE_SHARED || lock->any_holder)
			continue;
		size_t kept = 0;
		vec_each (waiter, &lock->waiters)
			if (waiter->actor != actor)
				lock->waiters.at[kept++] = *waiter;
		lock->waiters.count = kept;
		actor->waits_for = NULL;
		actor->doing = "taking the lock";
	}
}

// While we hold the threads, none of them can release anything.
static double asleep_for(const struct builder *builder, const struct actor *actor)
{
	const struct resolver *resolver = builder->resolver;
	double held_s = builder_task(builder, actor)->age.held_s +
			(resolver->held_at > 0 ? resolver->round_began - resolver->held_at : 0);
	return actor->spinning || actor->state == THREAD_STOPPED ? 0 : actor_wait_s(actor) - held_s;
}

// For how long no thread can have released a lock whose owner waits for it, or is gone. An unlock
// wakes a waiter. INFINITY for any other lock.
static double dead_end_lasted(const struct builder *builder, const struct lock *lock)
{
	const struct holder *owner = lock->holders.count == 1 ? lock->holders.at : NULL;
	double lasted_s = INFINITY;
	if (!owner || owner->evidence != EVIDENCE_READ)
		return lasted_s;
	if (owner->actor && owner->actor->waits_for == lock)
		return asleep_for(builder, owner->actor);
	vec_each (waiter, &lock->waiters)
		if (owner->gone)
			lasted_s = fmin(lasted_s, asleep_for(builder, waiter->actor));
	return lasted_s;
}

// An owner says who took a lock, and not who will release it.
static void require_lasting(struct builder *builder, struct lock_entry *entry)
{
	struct resolver *resolver = builder->resolver;
	struct lock *lock = entry->lock;
	double least_s = fmax(resolver->options.settle_s, LEAST_LASTING_S);
	double lasted_s = dead_end_lasted(builder, lock);
	if (resolver->single_moment || !entry_may_be_passed_on(entry) || lasted_s >= least_s)
		return;
	if (lock->waiters.count && lock->waiters.at->actor->state == THREAD_STOPPED) {
		lock->any_holder = lock->more_holders =
			true; // whoever would release it is stopped too
		return;
	}
	// Signals and timeouts wake its waiters too, and then only the lock can tell.
	bool unchanged = lock->unchanged_s >= least_s;
	if (unchanged && (entry->poll == POLL_STILL || lock->holders.at->gone))
		return;
	if (unchanged && entry->poll == POLL_BLIND)
		snapshot_warn(
			builder->snapshot,
			"thread %d waits for a lock that it took, and keeps waking; on its CPU "
			"lockwatch cannot tell signals from hand-overs, so it may be "
			"deadlocked: let lockwatch use a second CPU",
			lock->holders.at->tid);
	else if (unchanged)
		history_ask_for_poll(builder, entry);
	else
		resolver_wait_for_age(resolver, least_s - fmax(lasted_s, lock->unchanged_s));
	lock->any_holder = lock->more_holders = true;
}

// What a socket has taken may still be on its way.
static void let_settle(struct builder *builder, struct lock *lock)
{
	struct resolver *resolver = builder->resolver;
	double least_s = fmax(resolver->options.settle_s, LEAST_LASTING_S);
	if (!lock->kind->settles_late || lock->more_holders || !lock->waiters.count)
		return;
	double lasted_s = asleep_for(builder, lock->waiters.at->actor);
	if (lasted_s >= least_s)
		return;
	lock->more_holders = true;
	resolver_wait_for_age(resolver, least_s - lasted_s);
}

// The first passes may have caught such a waiter at a try, where it shows no wait.
static void let_retries_age(struct builder *builder, const struct lock_entry *entry)
{
	struct resolver *resolver = builder->resolver;
	const struct lock *lock = entry->lock;
	double settle_s = resolver->options.settle_s;
	if (!wait_retries_call(&entry->wait) || !lock->waiters.count)
		return;
	double left_s = settle_s - fmin(lock->unchanged_s, lock->waiters.at->actor->watched_s);
	if (left_s > 0 && left_s < settle_s)
		resolver_wait_for_age(resolver, left_s);
}

void withdraw_unproven(struct builder *builder, struct lock_entry *entry)
{
	struct lock *lock = entry->lock;
	bool any_steady = false, any_returning = false;
	vec_each (actor, &entry->assumed_waiting)
		if (!(*actor)->steady)
			lock_drop_holders(lock);
	vec_each (holder, &lock->holders)
		holder->current |= !entry->bygone && holder->actor && holder->actor->steady &&
				   !holder->actor->spinning;
	vec_each (waiter, &lock->waiters) {
		struct actor *actor = waiter->actor;
		const struct task *task = builder_task(builder, actor);
		any_steady |= actor->steady;
		any_returning |=
			task && task->sample.blocked && task->sample.stopped && !task->sample.held;
	}
	// Our own stop must not cost a verdict.
	bool dead_end =
		lock->state == LOCK_INVALID || (lock->holders.count && lock->holders.at->gone);
	builder->resolver->unproven |= dead_end && any_returning && !any_steady;
	// Its waiters may have left, and the memory been freed, since we saw them.
	if (lock->state == LOCK_INVALID && !any_steady && lock->waiters.count) {
		lock->state = LOCK_UNKNOWN;
		lock->note = NULL;
	}
	drop_stale_wait(lock);
	require_lasting(builder, entry);
	let_settle(builder, lock);
	let_retries_age(builder, entry);
}
