// Any thread may release a plain Lock. These judge who will, by the names that their code uses.
#pragma once

#include "runtimes/cpython/threads.h"

// Whether the thread, which waits for this lock, would go on to release it. If not, it may be
// waiting for a signal.
bool would_release(struct python *python, const frame_list *frames, uint64_t lock);

// Whether a thread that can still act has code that releases the lock without taking it first.
bool other_may_release(struct python *python, const struct task *holder, uint64_t lock);
// Whether a thread that does not wait for the lock has code that calls its acquire().
bool other_may_have_acquired(struct python *python, const struct task *holder, uint64_t lock);
