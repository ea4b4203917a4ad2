// A language runtime inside the target. A new one is a folder here and one row in runtimes.def.
#pragma once

#include "locks/family.h"

struct runtime {
	bool (*detect)(struct process_state *process, const struct module *module);
	// Its code can take a lock on one thread and release it on another, so the owner that a
	// lock records means nothing by itself.
	bool moves_between_threads;

	// All may be NULL. Turns a libc wait that the runtime's code in that frame called into one
	// of the runtime's own, and returns whether it did.
	bool (*explain_wait)(const struct site *site, unsigned frame, struct wait *wait);
	// Whether its code in that frame is in one of those waits, though awake just now.
	bool (*recognise_awake)(const struct site *site, unsigned frame, struct wait *ret);
	lock_reader *list_holders; // of such a wait
};
