// Which calls the code from some point on could make, whatever the data.
#pragma once

#include "code/code.h"

// Both are names, as callee_is takes them, or NULL. No function of the program is harmless by name.
struct reach_question {
	const char *sought;
	const char *harmless; // are not followed; any other call that cannot be is a loss
	int depth;	      // of the program's own calls that are followed
	int steps;
	bool first_calls_only; // a path ends at a loss
};

struct reach {
	const char *found;   // the name of a call that was sought, or NULL
	int second_argument; // of that call, if that is plainly a constant; or -1
	bool lost;	     // some path went where we cannot follow
	bool returns;	     // from the function that it began in
};

// Remembered until the modules change. The question must be a constant.
struct reach reach_from(struct code *code, uint64_t pc, const struct reach_question *question);
