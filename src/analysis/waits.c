#include "analysis/waits.h"

static int interest(const struct lock *lock, const struct holder *holder)
{
	const struct actor *actor = holder->actor;
	if (holder->gone)
		return 4;
	// Of all the threads of a process that holds it, one that waits for it says nothing.
	if (!actor || (lock->any_holder && actor->waits_for == lock))
		return 0;
	if (actor->waits_for && actor->waits_for->kind->role != ROLE_EVENT)
		return 3;
	// Nor does one that is merely there, though its main thread stands for the process.
	if (!lock->address && lock->any_holder && holder->evidence == EVIDENCE_READ &&
	    lock->holders.count > 1)
		return actor_tid(actor) == actor->pid ? 2 : 0;
	return actor->waits_for ? 1 : 2;
}

const struct holder *telling_holder(const struct lock *lock)
{
	const struct holder *best = lock_releaser(lock);
	if (best)
		return best;
	vec_each (holder, &lock->holders)
		if (!best || interest(lock, holder) > interest(lock, best))
			best = holder;
	return best;
}

struct actor *sole_holder(const struct lock *lock)
{
	return lock->holders.count == 1 && !lock->more_holders ? lock->holders.at->actor : NULL;
}

bool actor_is_halted(const struct actor *actor)
{
	return actor->state == THREAD_STOPPED && actor->remedy;
}

bool waits_in_mpi(const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	return lock && (lock->kind == &kind_mpi_collective || lock->kind == &kind_mpi_transfer);
}

bool holders_are_halted(const struct lock *lock)
{
	size_t halted = 0, free = 0;
	vec_each (holder, &lock->holders) {
		bool is_halted = holder->actor && actor_is_halted(holder->actor);
		halted += is_halted;
		free += !is_halted && !(holder->actor && holder->actor->waits_for == lock);
	}
	return halted && (!lock->any_holder || !free);
}

// As when a parent forgets to close its child's input. Another of its threads might yet write.
static bool child_waits_for_its_waiter(const struct lock *lock)
{
	if (lock->kind != &kind_child || !lock->waiters.count)
		return false;
	vec_each (holder, &lock->holders) {
		const struct lock *input = holder->actor ? holder->actor->waits_for : NULL;
		if (!input || !input->kind->other_end || input->kind->stalls ||
		    !lock_holder(input, lock->waiters.at->actor))
			return false;
		vec_each (writer, &input->holders)
			if (writer->pid != lock->pid)
				return false;
	}
	return lock->holders.count;
}

bool lock_can_stall(const struct lock *lock)
{
	return lock->kind->role == ROLE_LOCK || lock->kind->stalls ||
	       child_waits_for_its_waiter(lock);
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
