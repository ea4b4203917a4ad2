// A thread stays asleep on a lock that is free.
#include "analysis/search.h"
#include "analysis/sentence.h"

// One sample proves it only if every thread has been asleep for this long.
static const double LONG_ASLEEP_S = 1;

static bool everyone_is_long_asleep(const struct snapshot *snapshot)
{
	vec_each (actor, &snapshot->actors)
		if ((*actor)->state != THREAD_EXITED &&
		    ((*actor)->state != THREAD_PARKED || !((*actor)->parked_s >= LONG_ASLEEP_S)))
			return false;
	return true;
}

static bool is_free_with_sleepers(const struct lock *lock)
{
	if (lock->state != LOCK_FREE || lock->kind->role != ROLE_LOCK)
		return false;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->spinning)
			return false;
	return has_steady_waiter(lock, true);
}

static void find(struct analysis *analysis)
{
	bool asleep = everyone_is_long_asleep(analysis->snapshot);
	bool owed = anyone_could_owe_a_wake_up(analysis->snapshot);
	vec_each (lock, &analysis->snapshot->locks)
		if (is_free_with_sleepers(*lock) &&
		    (asleep || (!owed && lock_is_still(*lock, analysis->settle_s))))
			add_about_lock(analysis, *lock);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	put_waiters(out, snapshot, finding, "sleeps on", "sleep on");
	fputs(", which is free: the wake-up was lost", out);
	put_queue(out, finding, true);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	fprintf(out, "look for code that initialises, copies or clears %s while it is in use",
		lock_label(finding->locks.at[0]).text);
}

const struct finding_kind finding_lost_wakeup = {
	.name = "lost-wakeup",
	.heading = "LOST WAKE-UP",
	.noun = "lost wake-up",
	.number = 2,
	.is_hang = true,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
