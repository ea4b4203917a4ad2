// Whether the code behind a thread shows that it holds a lock. It does if every path from the start
// of some frame's function to where that frame now is takes the lock and keeps it, none gets there
// while the lock is another's, and no frame within has released it since.
#pragma once

#include "infer/sought_lock.h"

// may_release is from the code ahead. Without that to agree, anything unclear counts against.
struct hold infer_hold_from_past(const struct task *task, const struct sought_lock *lock,
				 bool may_release, long *steps_left);
