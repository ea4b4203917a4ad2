// Shows with one system call that none of a process's long-sleeping threads has run.
//
// The process's CPU clock is the sum of its threads' run times, to the nanosecond, and of those of
// its dead threads. Take away what each sleeper had run when we last read it, and what each of the
// few lively threads has run by now. If the remainder is what it was, no sleeper has run, and no
// thread has come or gone.
#pragma once

#include "sampler/observed.h"

// Sets process->still for this look.
void stillness_check(struct sampler *sampler, struct observed *process);

// Whether the thread is known, in this look, not to have run.
bool task_is_still(const struct sampler *sampler, const struct task *task);
