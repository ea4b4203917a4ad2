// A signal takes a waiter out of the kernel for a moment, but not out of its lock call. Under a
// profiler's timer, some member of a deadlock is always in that state.
#pragma once

#include "process/state.h"

// For a thread that we stopped as it ran: finds the lock wait that it is going back to, even from
// under a signal handler. Sets task->resuming if that wait will put it to sleep again.
void find_interrupted_wait(struct task *task);

// The call that a thread is really in, when it shows restart_syscall or a perf event lost it.
enum syscall_id restarted_call(struct code *code, const struct trace *trace,
			       const struct sample *sample);
