// The first look at a large process is mostly spent in the kernel, formatting /proc files. A
// second thread reads two of each thread's files a little ahead of the look.
#pragma once

#include "subject/subject.h"
#include "target/proc.h"

struct early_reading {
	struct proc_stat stat;
	struct proc_sched sched;
};

// NULL when there are too few threads for it to pay.
struct read_ahead *read_ahead_start(const struct subject *subject, int task_fd);
void read_ahead_stop(struct read_ahead *ahead); // accepts NULL

// The reading for the task at that index, or NULL. Indexes must be asked for in order. It holds
// only if the thread has not run since, which sched.run_ns shows.
const struct early_reading *read_ahead_take(struct read_ahead *ahead, size_t index);
