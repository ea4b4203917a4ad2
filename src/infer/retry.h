// Whether a sleeper will try for a lock again when it wakes.
//
// It will if there is a word such that, once woken, its code goes back to the same sleep while the
// word stays as it is; and once the word is zero, takes it atomically, tests the result, and goes
// on to release it. The word is the futex itself, or one on or beside which the thread has left a
// mark before parking elsewhere. A condvar's waiter takes no such word, an event's never gives it
// back, and a semaphore's cannot take it at zero.
#pragma once

#include "infer/sleep_lock.h"

// What an earlier thread at the same place showed.
struct precedent {
	bool was_found;
	uint64_t changed_at; // an instruction that changes the lock's word, or 0
};

// With a precedent, lock comes in as that thread's, and may need only its word replaced.
bool find_retried_word(const struct task *task, unsigned first_frame, struct precedent *precedent,
		       struct sleep_lock *lock);
