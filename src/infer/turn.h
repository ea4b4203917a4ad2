// Whether a sleeper waits for a lock on which it has staked its claim already, so that it will take
// nothing when it wakes. It has drawn a ticket, or is a writer that waits for the readers to leave.
//
// It does if it sleeps on until the futex has some other value, and then goes on to pass the word
// on, or to give up its claim, and to wake others. A barrier's waiter leaves at any new value, and
// one that waits for a count of jobs wakes nobody.
#pragma once

#include "infer/sleep_lock.h"

// May set ret->lacks_register when it returns false.
bool find_awaited_turn(const struct task *task, unsigned first_frame, struct sleep_lock *ret);
