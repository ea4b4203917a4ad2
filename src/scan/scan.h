// Searches a process's memory for held locks.
#pragma once

#include "locks/glibc/held.h"
#include "process/state.h"

struct found_lock {
	uint64_t address;
	const struct lock_kind *kind;
	bool declared; // DWARF says that it is a lock, so it needs no live owner
};

struct scan {
	VEC(struct found_lock) found;
	char *warning;
	double next_at; // when it is worth repeating
};

void scan_for_locks(struct process_state *process, struct scan *scan); // replaces what it held
void scan_deinit(struct scan *scan);

bool found_lock_is_held(const struct process_state *process, const struct found_lock *lock,
			const uint8_t *image);
