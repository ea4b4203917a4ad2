// Condvars, futures and barriers do not say who must act, and waiting on one is usually idleness.
// These tell the waits that are not.
#pragma once

#include "model/snapshot.h"

// However short the settle time, such a wait counts only once it has lasted this long.
static const double LEAST_EVENT_WAIT_S = 0.1;

// One process's actors, which lie together in a snapshot.
struct crew {
	struct process *process;
	struct actor **begin, **end;
};

// Moves a zeroed crew to the first process, and any other to the next. False past the last.
bool crew_next(const struct snapshot *snapshot, struct crew *crew);

bool waits_for_event(const struct actor *actor); // asleep, with no timeout
bool is_at_work(const struct actor *actor);
bool is_main_thread(const struct actor *actor);
bool has_lasted(const struct actor *actor, double settle_s);
// The actor at the end of the chain of sole holders from lock, if it waits for an event. Or NULL.
struct actor *event_waiter_behind(const struct snapshot *snapshot, const struct lock *lock);
// Whether it waits for a result, or for a thread or a lock behind an event: it is not idle.
bool is_held_up_by_event(const struct snapshot *snapshot, const struct actor *actor);
