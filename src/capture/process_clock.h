// Shows with one system call that none of a process's long-sleeping threads has run.
//
// The process's CPU clock is the sum of its threads' run times, to the nanosecond, and of those of
// its dead threads. Take away what each sleeper had run when we last read it, and what each of the
// few lively threads has run by now. If the remainder is what it was, no sleeper has run, and no
// thread has come or gone.
#pragma once

#include "capture/threads.h"

bool thread_is_long_asleep(const struct live_thread *thread);
// Whether none of those has run since the last call.
bool process_clock_shows_rest(struct live_process *process);
