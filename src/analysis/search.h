// What the kinds of finding share while they search one snapshot. A new kind is one file in kinds/
// and one row in kinds.def.
#pragma once

#include "analysis/graph.h"
#include "analysis/waits.h"

struct analysis {
	struct snapshot *snapshot;
	struct graph graph;
	double settle_s;
	bool at_rest;
	const struct finding_kind *kind; // being searched for
	bool *explained;		 // by actor index: it is part of a finding
};

// The finding lasts until the next is added.
struct finding *add_finding(struct analysis *analysis);
struct finding *add_about_lock(struct analysis *analysis, struct lock *lock); // and its waiters
void add_member(struct analysis *analysis, struct finding *finding, struct actor *actor);
void add_lock(struct finding *finding, struct lock *lock);
// Everyone who waits, however indirectly, for the finding's actors.
void add_queue(struct analysis *analysis, struct finding *finding);

bool has_steady_waiter(const struct lock *lock, bool must_be_untimed);
// Whether it has made no progress for the settle time, for a waiter that no finding explains.
bool is_stalled(const struct analysis *analysis, const struct lock *lock);
// The stalled lock nearest to the root of the chain that starts at lock, or else lock.
struct lock *head_of_chain(struct analysis *analysis, struct lock *lock);
