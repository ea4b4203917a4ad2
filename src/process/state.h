// What we know of one process: its memory, its code, and the latest task of each thread.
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

// A language runtime that was found in the process.
struct found_runtime {
	const struct runtime *runtime;
	uint64_t start; // of its module
	void *state;
	void (*close)(void *state); // may be NULL
};

typedef VEC(struct found_runtime) runtime_list;

struct process_state {
	struct target *target;
	struct symbols *symbols;
	struct host *host; // NULL for a core
	struct code code;
	struct unwinder *unwinder;
	struct stack_cache *stacks;
	runtime_list runtimes;
	unsigned runtimes_generation; // one more than the target's, when they were last sought
	double mapped_at, mapping_cost_s;
	VEC(struct task *) tasks;		// by tid
	struct departed departed[MAX_DEPARTED]; // a ring
	size_t departed_count;
};

void process_init(struct process_state *process, struct target *target,
		  const struct symbol_options *options);
void process_deinit(struct process_state *process); // destroys the target too
// The part of that which closes and unmaps files. Nothing more may be done with the process.
void process_close_target(struct process_state *process);

void runtimes_close(runtime_list *runtimes);

// Reads the mappings again, unless that was done since the given time. False if it did not.
bool process_remap(struct process_state *process, double since);

// Takes the sample's memory; nothing is derived yet. The task stands in place of its thread's last,
// which is then the caller's to destroy.
struct task *process_new_task(struct process_state *process, const struct sample *sample);
void task_destroy(struct task *task);	     // accepts NULL
void process_retire_task(struct task *task); // destroys it, and remembers it among the departed

size_t process_task_index(const struct process_state *process, pid_t tid); // or where it would go
struct task *process_task(const struct process_state *process, pid_t tid);
struct task *process_inner_task(const struct process_state *process, pid_t inner_tid);
const struct departed *process_departed(const struct process_state *process, pid_t inner_tid);
