#include "analysis/waits.h"

static int interest(const struct holder *holder)
{
	if (holder->gone)
		return 4;
	if (!holder->actor)
		return 0;
	if (holder->actor->waits_for && holder->actor->waits_for->kind->role != ROLE_EVENT)
		return 3;
	return holder->actor->waits_for ? 1 : 2;
}

const struct holder *telling_holder(const struct lock *lock)
{
	const struct holder *best = lock_releaser(lock);
	if (best)
		return best;
	vec_each (holder, &lock->holders)
		if (!best || interest(holder) > interest(best))
			best = holder;
	return best;
}

struct actor *sole_holder(const struct lock *lock)
{
	return lock->holders.count == 1 && !lock->more_holders ? lock->holders.at->actor : NULL;
}

bool lock_is_still(const struct lock *lock, double settle_s)
{
	if (settle_s <= 0 || lock->unchanged_s < settle_s || !lock->waiters.count)
		return false;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->watched_s < settle_s || waiter->actor->state != THREAD_PARKED)
			return false;
	return true;
}

bool anyone_could_owe_a_wake_up(const struct snapshot *snapshot)
{
	vec_each (actor, &snapshot->actors)
		if (((*actor)->thread && (*actor)->thread->starved) ||
		    (*actor)->state == THREAD_STOPPED || (*actor)->state == THREAD_UNINTERRUPTIBLE)
			return true;
	return false;
}

bool lock_is_motionless(const struct snapshot *snapshot, const struct lock *lock, double settle_s)
{
	return lock_is_still(lock, settle_s) && !anyone_could_owe_a_wake_up(snapshot);
}
