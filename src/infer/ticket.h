// What tells a ticket lock from any other wait for a word to reach some number.
#pragma once

#include "process/state.h"

// Whether the function has just added to some word atomically, on its way to pc.
bool draws_ticket_before(struct code *code, uint64_t pc);

// Whether a counter beside the word has given out a ticket that far ahead of the one being served,
// and no more tickets than there are threads.
bool is_ticket_out(const struct task *task, uint64_t word, unsigned size, uint64_t serving,
		   uint64_t ahead);
