// Runs a library function on paper, to learn which addresses and offsets it uses on any CPU. It
// goes through the instructions in the order in which they lie, taking no branch and no call.
#pragma once

#include "infer/machine.h"

// Made-up addresses, far from any module.
enum { PRETEND_THREAD_POINTER = 0x30000000, PRETEND_OBJECT = 0x38000000 };

struct dry_run {
	struct world world;
	struct machine machine;
	uint64_t end;
	int steps_left;
	// The last step.
	struct insn insn;
	struct effect effect;
};

// Starts the function of that name in the module that has address in_module.
void dry_run_begin(struct dry_run *run, struct process_state *process, uint64_t in_module,
		   const char *name);
bool dry_run_step(struct dry_run *run); // false at the end
// The address from which the last step loaded a register, or 0.
uint64_t dry_run_loaded_from(const struct dry_run *run);
// Makes that load give PRETEND_OBJECT.
void dry_run_pretend(struct dry_run *run);

// The first global that the function tries to lock, or 0.
uint64_t first_lock_taken(struct process_state *process, uint64_t in_module, const char *name);
