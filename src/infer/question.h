// A question watches an exploration through its callbacks, and decides where paths stop.
#pragma once

#include "code/functions.h"
#include "infer/machine.h"

enum action {
	GO_ON,	    // for a call: follow it
	SKIP_CALL,  // go on after it, knowing nothing of its result
	STOP_FOUND, // what the question looks for
	STOP_AGAINST,
	STOP_LOST,  // we cannot tell what happens next
	STOP_DOUBT, // nor whether this is what would count against
};

struct explorer;

struct question {
	// Each may change the machine's phase, and each may be NULL.
	enum action (*on_insn)(struct explorer *explorer, struct machine *machine,
			       const struct insn *insn); // before it runs
	enum action (*on_effect)(struct explorer *explorer, struct machine *machine,
				 const struct effect *effect);
	// callee.address is 0 when we cannot follow the call.
	enum action (*on_call)(struct explorer *explorer, struct machine *machine,
			       struct callee callee);
	// Without on_call, the program's own functions are followed, and this answers for the rest.
	enum action other_calls;
	// Goes both ways at a branch on shared memory but the lock's word, whatever it holds now.
	bool distrusts_shared;
	// Lets a loop that waits on shared memory end, as it will when another thread acts.
	bool ends_waits;
	bool unrolls; // loops that release one lock after another
};

struct explorer {
	const struct question *question;
	struct world world;
	long steps_left;
	int depth;	      // of calls that we have followed
	long entered_at;      // steps_left when the call at depth 0 was made
	uint64_t site;	      // the instruction at depth 0 that is being run
	uint64_t too_long[8]; // a ring of calls, with their arguments, not worth following again
	unsigned too_long_count;
	bool ends_when_refuted; // one path against is the whole answer
	bool lacks_register;	// something that mattered came from a missing register
};
