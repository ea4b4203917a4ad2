// Works out from machine code what an unwind table would have said about one address.
#pragma once

#include "code/code.h"

enum { RULE_LOST, RULE_UNCHANGED, RULE_FIRST_SLOT, RULE_BITS = 5 };

// Packed so that code_remember can keep it. All zero when there is no rule.
union frame_rule {
	struct {
		// The return address is at register base + offset.
		uint64_t valid : 1, base : 5, offset : 28;
		// RULE_BITS for each of arch->saved. Slots count down from the return address.
		uint64_t saved : 30;
	};
	uint64_t packed;
};

// Each takes a frame's pc, which is a return address unless exact, and takes its work off
// *effort_left. With none left, only what is known already gives a rule.

// By following the code onwards to a return.
union frame_rule rule_from_return(struct code *code, uint64_t pc, bool exact, long *effort_left);
// By following it from its function's start, which also serves one that never returns.
union frame_rule rule_from_start(struct code *code, uint64_t start, uint64_t pc, long *effort_left);
// The same, from the prologue nearest before pc. The least certain of the three.
union frame_rule rule_from_prologue(struct code *code, uint64_t pc, long *effort_left);
