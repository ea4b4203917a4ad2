// CPython's thread states, as far as the GIL needs them.
#pragma once

#include "locks/family.h"

// The interpreter that the code at pc belongs to.
struct cpython {
	const struct module *module;
	uint64_t runtime, runtime_size; // _PyRuntime
};

bool cpython_at(struct process_state *process, uint64_t pc, struct cpython *ret);

// Claims the thread that runs the PyThreadState at state, or notes why that is unknown.
void cpython_claim_thread(const struct wait *gil, uint64_t state, struct reading *ret);
