// Whether a thread that sleeps in the kernel is waiting for a lock, and for which.
//
// It is if there is a word such that, once woken, its code goes back to the same sleep while the
// word stays as it is; and once the word is zero, takes it atomically, tests the result, and goes
// on to release it. The word is the futex itself, or one that the thread has marked before parking
// on a word of its own. A condvar's waiter takes no such word, an event's never gives it back, and
// a semaphore's cannot take it at zero.
#pragma once

#include "process/task.h"

struct sleep_lock {
	uint64_t word;
	unsigned size;
	uint32_t taken; // the low bits of what it writes there
	enum lock_mode mode;
	bool bounded;	// the loop has another way out
	unsigned frame; // the real frame that holds the loop
	bool in_place;	// which is no function of the lock's own, but goes on to use it
	// When none is found: it tries some word, and only a stop would tell us which.
	bool lacks_register;
};

// Begins at that real frame, ignoring those within it.
bool find_sleep_lock(const struct task *task, unsigned first_frame, struct sleep_lock *ret);
