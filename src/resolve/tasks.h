// From a sample to its task: the stack, the wait, and how long that wait has lasted.
#pragma once

#include "resolve/context.h"

// A sample_sink's take, whose context is a resolver_process.
const struct sample *tasks_take_sample(void *process, struct sample *sample);

// Once the sources are done: corrects waits that depend on others, and asks for what is missing.
void tasks_examine(struct resolver_process *process);
// Asks for a sleeper's stop, for the registers that /proc lacks. False if that would be in vain.
bool task_ask_for_registers(struct task *task);

// Whether it has long been asleep on a mutex. An unlock would have woken it, or another waiter.
bool task_has_slept_on(const struct task *task);

// The locks to read while a running thread of the process is stopped.
lock_copies tasks_locks_to_copy(const struct resolver_process *process);
