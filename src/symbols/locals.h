// Names a lock from the variables of a frame that leads to it.
#pragma once

#include "symbols/symbols.h"

struct frame_state {
	uint64_t address; // inside the instruction being executed
	uint64_t cfa;	  // the caller's stack pointer; 0 when unknown
	struct registers registers;
	const struct frame_state *caller; // may be NULL
};

struct local_name {
	const char *text; // interned; NULL when no variable leads to the lock, or two disagree
	bool weak;	  // names only a wrapper around the lock
};

struct local_name symbols_local_name(struct symbols *symbols, struct target *target,
				     const struct frame_state *frame, uint64_t lock, uint64_t size);
