// The wait graph of a snapshot. A thread leads to the gate it waits at, and a gate to the threads
// that must act before it opens. A lock has one gate for each mode, because a reader that waits
// while other readers hold the lock is really waiting for a queued writer.
#pragma once

#include "model/snapshot.h"

struct node {
	struct actor *actor; // or, for a gate:
	struct lock *lock;
	VEC(struct node *) next, previous;

	bool any;   // one of next acting is enough
	bool stuck; // provably never moves again
	size_t stuck_next;

	// For searches.
	size_t order, low, child;
	bool on_stack;
	size_t mark;
};

struct graph {
	const struct snapshot *snapshot;
	struct node *nodes;
	size_t count, last_mark;
};

typedef VEC(struct node *) node_list;

void graph_init(struct graph *graph, const struct snapshot *snapshot);
void graph_deinit(struct graph *graph);

struct node *graph_actor(const struct graph *graph, const struct actor *actor);
struct node *graph_gate(const struct graph *graph, const struct lock *lock, enum lock_mode mode);

// Marks the nodes that can never move. Without need_proof, a thread counts although it was not
// shown to be steady.
void graph_mark_stuck(struct graph *graph, bool need_proof);

// Calls found for each group of stuck nodes that all wait for one another, in the order of a
// walk along its edges from the lowest thread. A lock comes once, even if both gates are in it.
void graph_cycles(struct graph *graph, void (*found)(const node_list *cycle, void *context),
		  void *context);
