// A thread's scheduler counters, by which we know that it has not run.
#pragma once

#include "sampler/observed.h"

int activity_open(int task_fd, pid_t tid);	  // its schedstat file, or -1
bool activity_read(int fd, struct activity *ret); // false too if the kernel keeps no counters

// The same for a task, keeping its file open while descriptors last. False if it is gone.
bool task_read_activity(struct sampler *sampler, struct task *task, struct activity *ret);

// How often it has left the CPU of its own accord, or 0 if that is not known.
uint64_t task_count_sleeps(const struct task *task);
// Sets task->sleeps, if the thread is still in the wait that we saw.
void task_note_sleeps(struct task *task);

static inline bool same_activity(struct activity a, struct activity b)
{
	return a.run_ns == b.run_ns && a.slices == b.slices;
}
