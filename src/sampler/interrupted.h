// A signal takes a waiter out of the kernel for a moment, but not out of its lock call. Under a
// profiler's timer, some member of a deadlock is always in that state.
#pragma once

#include "process/task.h"

// For a thread that we stopped as it ran: finds the lock wait that it is going back to, even from
// under a signal handler. Sets task->resuming if that wait will put it to sleep again.
void find_interrupted_wait(struct task *task);

// The system call whose number the code loads just before that frame's pc, or CALL_OTHER.
enum syscall_id call_made_at(struct task *task, size_t frame);
