// A thread that wants the GIL wakes every 5 ms, asks for it, and goes back to sleep.
#pragma once

#include "process/task.h"

// What the function in that frame is about to nap on. Zeros if that is not known.
struct nap {
	uint64_t condvar, mutex;
};

struct nap next_nap(const struct task *task, unsigned frame);
