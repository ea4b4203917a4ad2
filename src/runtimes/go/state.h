// What is kept about one Go runtime.
#pragma once

#include "process/coroutine.h"
#include "runtimes/go/layout.h"
#include "runtimes/runtime.h"

enum g_status {
	G_RUNNABLE = 1,
	G_RUNNING,
	G_SYSCALL,
	G_WAITING,
	G_COPYING = 8,
	G_PREEMPTED,
	G_LEAKED
};

// The fields of a runtime.g that say where it is.
struct g_record {
	uint64_t id; // 0 when there is no goroutine in it
	uint64_t stack_low, stack_high, sp, pc, link, deferred, waiting, m;
	uint32_t status;
	uint8_t wait_reason;
	uint8_t switches; // counts the times that it has stopped running
};

struct goroutine {
	struct coroutine coroutine; // first, for casts
	uint64_t address;
	struct g_record record;
	struct stack *own_stack; // as read from its record, and not from a thread's sample
	uint64_t stack_hash;	 // of the bytes
	double since;
	unsigned sightings; // of it as it is
	bool was_asked;	    // for the locks that it holds
	uint32_t packages_asked;
};

struct go {
	struct process_state *process;
	struct pclntab table;
	struct go_layout layout;
	const char *why_unread;

	VEC(struct goroutine) goroutines; // in step with the runtime's list, which only grows
	VEC(struct goroutine *) on_threads;
	struct coroutine_list list;
	uint32_t contended_packages; // the closed ones in which a lock has been waited for
	double still_since;
	uint64_t listings;
	double listed_in; // the pass

	struct named_trace *stacks;
	struct stack *moving, *damaged; // empty, and each says why
	struct cache portraits;		// by stack
	struct cache parkings;		// what one is doing, by its wait reason
	struct cache departures;	// for a lock, the last listing that found a waiter gone
	struct cache ms;		// by thread
	double ms_read_at;
	struct cache mentions, yields; // see ahead.c and holds.c
	struct cache finishers;	       // see groups.c
};
