// What a thread's code may go on to do, from all its frames.
#pragma once

#include "process/state.h"

// False only if no path of its code makes a call that could wake or start another thread.
bool may_signal(const struct task *task);
// The event loop that has called the code in which it waits, as that function's start; or 0.
uint64_t interrupted_event_loop(const struct task *task);
// Whether it waits in code that a loop which itself waits on a condvar has called through a
// pointer.
bool is_inside_task(const struct task *task);

struct retry {
	const char *name; // or NULL
	enum { RETRIES_OTHER, RETRIES_FLOCK, RETRIES_RECORD_LOCK } what;
};

// The call that a sleeper makes next, if that is one by which programs try for something.
struct retry retried_call(const struct task *task);
bool is_in_yield_loop(const struct task *task); // a running one
