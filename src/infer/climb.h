// Explores a thread's real frames one after another, each from what the last one returned.
#pragma once

#include "infer/explore.h"

struct climb {
	unsigned first, last;
	const bool *done; // ends it early; or NULL
	unsigned frame;	  // the one being explored
	uint64_t start;	  // where that frame goes on
};

// Returns whether some path was stopped or lost, or returned from the last frame explored.
bool explore_outwards(struct explorer *explorer, const struct question *question,
		      struct climb *climb, long steps);

// Whether insn makes the very call that the frame being explored is in.
bool is_back_at_start(const struct explorer *explorer, const struct climb *climb,
		      const struct insn *insn);

// A question's on_call. A lock's loop is in plain code, or in small helpers.
enum action follow_helpers(struct explorer *explorer, struct machine *machine,
			   struct callee callee);
