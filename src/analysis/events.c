#include "analysis/events.h"

#include "analysis/waits.h"

enum { LONGEST_CHAIN = 64 };

bool crew_next(const struct snapshot *snapshot, struct crew *crew)
{
	struct actor **last = snapshot->actors.at + snapshot->actors.count;
	crew->begin = crew->end ?: snapshot->actors.at;
	if (!snapshot->actors.count || crew->begin == last)
		return false;
	const struct actor *first = *crew->begin;
	for (crew->end = crew->begin; crew->end < last && (*crew->end)->pid == first->pid &&
				      !(*crew->end)->thread == !first->thread;)
		crew->end++;
	crew->process = (struct process *)snapshot_process(snapshot, (*crew->begin)->pid);
	return crew->process;
}

bool waits_for_event(const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	return lock && lock->kind->ended_by != ENDED_BY_HOLDERS && lock->kind != &kind_pi_futex &&
	       actor->state == THREAD_PARKED && !actor->timed && !actor->spinning;
}

bool is_at_work(const struct actor *actor)
{
	return actor->state == THREAD_RUNNING && !actor->housekeeper;
}

bool is_main_thread(const struct actor *actor)
{
	return actor_tid(actor) == actor->pid;
}

bool has_lasted(const struct actor *actor, double settle_s)
{
	return actor_wait_s(actor) >= fmax(settle_s, LEAST_EVENT_WAIT_S);
}

struct actor *event_waiter_behind(const struct snapshot *snapshot, const struct lock *lock)
{
	for (size_t links = 0; links < LONGEST_CHAIN && links < snapshot->actors.count; links++) {
		struct actor *holder = sole_holder(lock);
		if (!holder || !holder->waits_for)
			return NULL;
		if (waits_for_event(holder))
			return holder;
		lock = holder->waits_for;
	}
	return NULL;
}

bool is_held_up_by_event(const struct snapshot *snapshot, const struct actor *actor)
{
	if (waits_for_event(actor))
		return actor->expects_result || actor->waits_for->kind->role == ROLE_LOCK;
	return actor->waits_for && !actor->timed && event_waiter_behind(snapshot, actor->waits_for);
}
