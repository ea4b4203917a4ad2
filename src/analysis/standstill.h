// Barriers, condvars and futures do not say who must act. When no thread of the process can, that
// does not matter.
#pragma once

#include "model/snapshot.h"

// Whether every thread slept for all of settle_s in a wait that only another of them can end.
bool process_is_at_standstill(const struct snapshot *snapshot, pid_t pid, double settle_s);

// The thread at the end of the chain from lock, if it waits for such an event. Or NULL.
struct actor *standstill_root(const struct snapshot *snapshot, const struct lock *lock);

// The thread that must act before lock's waiters can, if there is just one.
struct actor *sole_holder(const struct lock *lock);
