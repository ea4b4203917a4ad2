// Sorts things into groups of alike ones, in order of first appearance. A zeroed set is empty.
#pragma once

#include "model/keyed.h"
#include "model/snapshot.h"

struct group {
	UT_hash_handle hh;
	uint64_t key;
	size_t index; // in groups.list
	VEC(const void *) members;
};

struct groups {
	struct group *table;
	VEC(struct group *) list;
};

// The key is a hash of whatever makes members alike.
NEVER_NULL struct group *groups_add(struct groups *groups, uint64_t key, const void *member);
const struct group *groups_find(const struct groups *groups, uint64_t key); // or NULL
size_t groups_members_from(const struct groups *groups, size_t first);	    // in it and those after
void groups_deinit(struct groups *groups);

// These add to a key. Frames count as they are printed, so one program in two processes is alike.
uint64_t key_frame(uint64_t key, const struct frame *frame);
uint64_t key_place(uint64_t key, const struct actor *actor); // its own frame; accepts NULL

// Groups locks that the same code holds and waits for, those of findings first. Each lock stands
// alone when there are few, and so do those that explain the first findings.
void group_locks(const struct snapshot *snapshot, bool fold, struct groups *ret);

// A wait that is nobody's fault, such as an idle worker's.
bool lock_is_idle(const struct lock *lock);
