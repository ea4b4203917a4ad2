// Gives traces their names. Threads with the same trace share one stack.
#pragma once

#include "sampler/observed.h"

// Sets task->stack from task->trace.
void stacks_name(struct task *task);
void stacks_take_arrivals(struct observed *process); // names them again if debug files have come
// Leaves the task with no trace, and an empty stack that gives the reason.
void stacks_set_missing(struct task *task, const char *reason);
void stacks_forget(struct observed *process);
