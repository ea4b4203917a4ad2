// The lock that a sleeper's code shows it to be waiting for.
#pragma once

#include "os/proc.h"
#include "process/rule.h"
#include "process/state.h"

enum { SLEEP_FRAMES = 6 }; // that are followed
// Up to this, a lock's word is a state, rather than an id or a claim with a count.
enum { LARGEST_STATE = 3 };

struct sleep_lock {
	uint64_t word;
	unsigned size;
	uint32_t taken; // the low bits of what it writes there
	enum word_style style;
	enum lock_mode mode;
	bool writes_own_id;  // so the word names its holder
	bool passes_through; // it does nothing between taking it and releasing it
	bool bounded;	     // the loop has another way out
	unsigned frame;	     // the real frame that holds the loop
	bool in_place;	     // which is no function of the lock's own, but goes on to use it
	// When none is found: it tries some word, and only a stop would tell us which.
	bool lacks_register;
	bool was_put_off; // for want of steps in this pass
};

// The thread id in the low bits of such a word.
static inline uint32_t id_in_word(uint64_t word)
{
	return word & (LARGEST_TID - 1);
}
