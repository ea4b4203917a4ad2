// Puts a thread's Python frames among its native ones.
#pragma once

#include "runtimes/cpython/threads.h"

void stack_add_frames(struct python *python, const struct task *task,
		      const struct python_thread *thread, struct guest *ret);

// One more than the index in the task's stack of that Python frame, as a claim has it; or 0.
unsigned stack_claim_frame(const struct task *task, unsigned python_frame);

// The library whose event loop it runs, or NULL.
const char *event_loop_of(const struct python_thread *thread);
