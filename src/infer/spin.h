// Whether a thread is spinning on a lock, and on which.
//
// It is if there is a word such that, while the word says "held", the thread's code goes round a
// loop through the place where it now is; and once it says "free", the code takes it with an
// atomic instruction and tests the result. A loop that merely computes, or polls a flag, has none.
#pragma once

#include "process/rule.h"
#include "process/task.h"

struct spin {
	uint64_t word;
	unsigned size;
	enum word_style style;
	enum lock_mode mode;
	bool bounded;	// the loop has another way out, such as a count or a deadline
	unsigned frame; // the real frame that holds the loop
	// When none is found: it tries some word, and only a stop would tell us which, or how.
	bool lacks_register;
};

// Begins at that real frame, ignoring those within it.
bool find_spin(const struct task *task, unsigned first_frame, struct spin *ret);
