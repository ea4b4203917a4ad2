// Each thread's Python frames as of its latest sample, and its name.
#pragma once

#include "runtimes/cpython/holds.h"

struct python_thread {
	UT_hash_handle hh;
	pid_t tid;
	uint64_t moment; // of the sample
	uint64_t ident;	 // as threading.get_ident() gives it, or 0
	frame_list frames;
	enum walk_end end;
	hold_list holds;
	const char *name;
	double named_at;
};

// Reads it again, for a new sample.
const struct python_thread *thread_read(struct python *python, const struct task *task);
// Never NULL. One whose sample has no native stack is read now.
const struct python_thread *thread_of(struct python *python, const struct task *task);
void threads_forget(struct python *python, bool living_too);

// The id by which the thread with this ident knows itself; 0 if there is no such thread, and -1 if
// we cannot tell.
pid_t thread_with_ident(struct python *python, uint64_t ident);
