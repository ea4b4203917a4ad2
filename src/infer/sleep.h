// Whether a thread that sleeps in the kernel is waiting for a lock, and for which. retry.h and
// turn.h have the two ways of waiting.
#pragma once

#include "infer/sleep_lock.h"

// Begins at that real frame, ignoring those within it.
bool find_sleep_lock(const struct task *task, unsigned first_frame, struct sleep_lock *ret);
