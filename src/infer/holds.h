// Whether a thread holds a lock that records no owner. It does if the code ahead of it, on every
// path, releases the lock before it tries to take it.
#pragma once

#include "infer/sought_lock.h"

// If the task is waiting for that same lock, this asks
// whether it also holds it already. With is_owner, the lock names it and only the frame is in
// question. Takes what it runs off *steps_left.
struct hold infer_hold(const struct task *task, const struct sought_lock *lock, bool is_owner,
		       long *steps_left);
