// Gives traces their names. Threads with the same trace share one stack.
#pragma once

#include "sample/observed.h"

// Sets task->stack from task->trace.
void stacks_name(struct task *task);
// Leaves the task with no trace, and an empty stack that gives the reason.
void stacks_set_missing(struct task *task, const char *reason);
void stacks_forget(struct observed *process);
