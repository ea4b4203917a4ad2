// One process under observation: its memory, its code and its threads. The sampler fills it in,
// and the lock families read it.
#pragma once

#include "code/code.h"
#include "process/task.h"

enum { MAX_DEPARTED = 256 };

// A thread that we saw, and that has since ended.
struct departed {
	pid_t tid, inner_tid;
	char name[64];
	struct stack *stack;
};

struct process_state {
	struct target *target;
	struct symbols *symbols;
	struct host *host; // NULL for a core
	struct code code;
	VEC(struct task *) tasks;		// by tid
	struct departed departed[MAX_DEPARTED]; // a ring
	size_t departed_count;
};

void process_init(struct process_state *process, struct target *target,
		  const struct symbol_options *options);
void process_deinit(struct process_state *process); // destroys the target too

struct task *task_create(struct process_state *process, pid_t tid);
void task_retire(struct task *task); // destroys it, and remembers it among the departed

struct task *process_task(const struct process_state *process, pid_t tid);
struct task *process_inner_task(const struct process_state *process, pid_t inner_tid);
const struct departed *process_departed(const struct process_state *process, pid_t inner_tid);
