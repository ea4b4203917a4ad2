// Which frame of a waiter wants the lock. A wrapper is a function that returns with the lock still
// held, whatever it is called.
#pragma once

#include "process/rule.h"
#include "process/state.h"

// The real frame beyond the wrappers, and an instruction of it that lies beyond those inlined
// there. The rule may be empty. Without holds, nothing is known.
struct hold infer_taker(const struct task *task, const struct lock_rule *rule);
