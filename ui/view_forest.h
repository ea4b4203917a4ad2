// The waits of a snapshot as trees: each thread hangs under one holder of what it waits for.
#pragma once

#include "ui/view_parts.h"

// A thread; or a lock, at the root of waiters that have no thread to hang under.
struct branch {
	struct actor *actor;
	const struct lock *lock;
	struct branch *parent;	  // NULL for a root, as each member of a cycle is
	struct branch **children; // those with children first; then like ones side by side
	size_t child_count;
	size_t below, contending; // threads under it, and those of them that wait for a lock
	uint64_t likeness;	  // of what it waits for, and where
	enum standing standing;
	bool in_cycle;
	size_t walk, pending; // for searches
};

// One root, or the members of a cycle, each of which blocks the next.
struct tree {
	struct branch **roots;
	size_t root_count;
	bool is_cycle;
};

struct forest {
	struct tree *trees; // worst first
	size_t count;
};

struct forest grow_forest(const struct snapshot *snapshot, struct arena *arena);
