#include "analysis/standstill.h"

struct actor *sole_holder(const struct lock *lock)
{
	return lock->holders.count == 1 && !lock->more_holders ? lock->holders.at->actor : NULL;
}

static bool needs_a_sibling(const struct actor *actor, double settle_s)
{
	return actor->state == THREAD_PARKED && actor->waits_for && actor->waits_for->is_private &&
	       !actor->timed && !actor->spinning && actor->watched_s >= settle_s &&
	       actor->waits_for->kind->ended_by != ENDED_BY_ANYTHING;
}

bool process_is_at_standstill(const struct snapshot *snapshot, pid_t pid, double settle_s)
{
	vec_each (actor, &snapshot->actors)
		if ((*actor)->pid == pid && (*actor)->state != THREAD_EXITED &&
		    !needs_a_sibling(*actor, settle_s))
			return false;
	return true;
}

struct actor *standstill_root(const struct snapshot *snapshot, const struct lock *lock)
{
	for (size_t links = 0; links < snapshot->actors.count; links++) {
		struct actor *holder = sole_holder(lock);
		if (!holder || !holder->waits_for)
			return NULL;
		lock = holder->waits_for;
		if (lock->kind->ended_by == ENDED_BY_ANY_THREAD)
			return holder;
	}
	return NULL;
}
