// A read-write lock that is built from a mutex, condvars and plain counts has the layout of many a
// queue. The code differs: a queue's user changes the counts and then signals, whereas a lock's
// taker signals only once it has changed them back.
#pragma once

#include "process/state.h"

// For a sleeper on a condvar of the object, whose first 8 bytes would be zero were it a free lock.
// True also when the code cannot be followed.
bool may_take_guarded_lock(const struct task *task, unsigned first_frame, uint64_t object,
			   size_t size);
