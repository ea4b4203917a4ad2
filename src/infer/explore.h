// Follows every way that one call of a function can go on from a given point.
//
// A branch whose condition is known goes one way, and any other goes both. Paths that meet are
// merged, which forgets what they disagree on, so loops end and the work stays small.
#pragma once

#include "infer/question.h"

struct outcome {
	bool found, against, lost, doubt; // doubt implies lost
	bool dead_end;			  // a branch that we could not decide leads nowhere
	bool waits_on_lock;		  // a loop that only a change of the lock's word would end
	bool aborts, exits;		  // the process, or the thread
	bool returned;			  // on some path
	uint64_t found_at;		  // the site
	struct machine *returns[MAX_PHASES]; // merged; outcome_deinit frees them
};

void explorer_init(struct explorer *explorer, const struct question *question,
		   const struct task *task, long steps);

// Runs at most budget instructions.
struct outcome explore(struct explorer *explorer, const struct machine *start, long budget);
void outcome_deinit(struct outcome *outcome);
// Explores that real frame, from pc unless that is 0, with all the steps left. Keeps no machines.
struct outcome explore_frame(struct explorer *explorer, size_t frame, uint64_t pc);
// The machine to go on with, or NULL. Sets *ambiguous if paths return in different phases.
const struct machine *outcome_sole_return(const struct outcome *outcome, bool *ambiguous);
