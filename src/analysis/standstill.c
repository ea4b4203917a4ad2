#include "analysis/standstill.h"

struct thread *sole_holder(const struct lock *lock)
{
	return lock->holders.count == 1 && !lock->more_holders ? lock->holders.at->thread : NULL;
}

static bool needs_a_sibling(const struct thread *thread, double settle_s)
{
	return thread->state == THREAD_PARKED && thread->waits_for &&
	       thread->waits_for->is_private && !thread->timed && !thread->spinning &&
	       thread->watched_s >= settle_s &&
	       thread->waits_for->kind->ended_by != ENDED_BY_ANYTHING;
}

bool process_is_at_standstill(const struct snapshot *snapshot, pid_t pid, double settle_s)
{
	vec_each (thread, &snapshot->threads)
		if ((*thread)->pid == pid && (*thread)->state != THREAD_EXITED &&
		    !needs_a_sibling(*thread, settle_s))
			return false;
	return true;
}

struct thread *standstill_root(const struct snapshot *snapshot, const struct lock *lock)
{
	for (size_t links = 0; links < snapshot->threads.count; links++) {
		struct thread *holder = sole_holder(lock);
		if (!holder || !holder->waits_for)
			return NULL;
		lock = holder->waits_for;
		if (lock->kind->ended_by == ENDED_BY_ANY_THREAD)
			return holder;
	}
	return NULL;
}
