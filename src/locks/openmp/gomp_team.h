// GCC's OpenMP runtime: its threads and teams.
#pragma once

#include "locks/openmp/openmp.h"

struct gomp_layout {
	uint64_t team, task;	   // a thread's current ones, from its thread pointer
	uint64_t barrier;	   // in a team
	uint64_t owner;		   // in a task: the address by which a nest lock knows it
	uint64_t critical, atomic; // the addresses of the two global locks
};

struct gomp_layout gomp_layout(struct process_state *process, uint64_t runtime);

// The barrier of the thread's innermost team, or 0.
uint64_t gomp_barrier_of(const struct task *task, const struct gomp_layout *layout);
void gomp_inspect_barrier(const struct wait *wait, struct reading *ret);

// The thread that now runs the task that a nest lock names, or NULL.
const struct task *gomp_find_owner(struct process_state *process, uint64_t runtime, uint64_t owner);

enum { GOMP_GENERATION = 4 }; // in a barrier: the word that its waiters watch
