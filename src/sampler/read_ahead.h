// The first look at a large process is mostly spent in the kernel, formatting /proc files. Other
// threads read the sleepers ahead of the look, which meanwhile loads symbols and unwinds.
#pragma once

#include "sampler/observed.h"

// A sleeping thread that did not run while all this was read.
struct early_reading {
	double begun, parked_since;
	struct activity activity; // perhaps only its run time
	struct proc_stat stat;
	struct proc_sched sched; // zero if the kernel has no such file
	struct syscall_state call;
	struct registers registers;
	struct stack_copy copy;
};

// NULL when there are too few threads for it to pay.
struct read_ahead *read_ahead_start(const struct observed *process);
void read_ahead_stop(struct read_ahead *ahead); // accepts NULL

// The reading for the task at that index, or NULL. Indexes must be asked for in order, and a
// reading lasts until the next call.
const struct early_reading *read_ahead_take(struct read_ahead *ahead, size_t index);
