// The first pass over a large process is mostly spent in the kernel, formatting /proc files. Other
// threads of ours sample the sleepers ahead of the pass, which meanwhile loads symbols and unwinds.
#pragma once

#include "capture/threads.h"

// A sleeping thread that did not run while all this was read.
struct early_sample {
	struct sample sample; // with no more of stat than that it is blocked
	struct proc_stat stat;
	struct proc_sched sched; // zero if the kernel has no such file
	double begun;
};

// NULL when there are too few threads for it to pay.
struct read_ahead *read_ahead_start(const struct live_process *process);
void read_ahead_stop(struct read_ahead *ahead); // accepts NULL

// Hands over the sample of the thread at that index, if there is one. Ask in order.
bool read_ahead_take(struct read_ahead *ahead, size_t index, struct early_sample *ret);
