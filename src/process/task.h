// What we know of one thread, kept from one look to the next.
#pragma once

#include "model/snapshot.h"
#include "process/rule.h"
#include "process/wait.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

// The scheduler's counters. They stand still exactly while a blocked thread stays blocked.
struct activity {
	uint64_t run_ns, slices;
	uint64_t queued_ns; // ready, and waiting for a CPU
	bool lacks_times;   // the kernel keeps no schedstat, so run_ns only tells of a change
};

// A lock's bytes, read while the thread was stopped.
struct glimpse {
	uint64_t address;
	size_t size;
	uint8_t image[MAX_LOCK_IMAGE];
};

struct kept_verdict {
	uint64_t address, value; // the lock, and its word
	struct hold hold;
};

// What a thread was doing at the instant that a paced look began with.
enum instant {
	INSTANT_NONE,	   // it was not caught then
	INSTANT_UNCHANGED, // blocked as in the last look
	INSTANT_STIRRING,  // so too, but it woke before the locks had been read
	INSTANT_BLOCKED,   // blocked anew; its stack is in copy
	INSTANT_RUNNING,   // and was not stopped
	INSTANT_STOPPED,   // running; its stack is in copy
	INSTANT_LATE,	   // running, and did not stop in time
};

struct sample {
	pid_t tid;
	pid_t inner_tid; // as its own PID namespace, and so its locks, know it
	enum thread_state state;
	bool blocked; // so all that follows holds for as long as its counters stand still
	bool held;    // in a ptrace stop until this pass ends, or in a core
	struct syscall_state call;
	struct registers registers;
	struct stack_copy copy; // kept only for a thread that runs on
};

struct task {
	struct sample sample;
	struct process_state *process;
	char name[64];
	int cpu, rt_priority;
	double stat_read_at, seen_at;
	double spared_until; // lately seen in a transfer that a stop would cut short

	struct activity activity;
	uint64_t sleeps;    // how often it had slept before our last stop; 0 if not known
	int activity_fd;    // -1 when descriptors are short
	bool state_assumed; // from its call, without reading stat
	bool starved;	    // ready to run, and has had no CPU since the last look
	bool stopped_by_us; // while blocked, so its next two time slices are our doing
	bool tried_stop;    // in this wait
	bool resuming;	    // stopped by us on its way back into a wait that a signal interrupted
	bool fresh;	    // its stack was copied in this look

	enum instant instant;
	bool left_other_call;	 // it was asleep then, not on a futex, but woke before its copy
	struct activity glanced; // at that instant
	double moved_at;	 // the last look that found it had run
	int call_fd;		 // its syscall file, once it has been lively; or -1

	size_t copy_limit;
	VEC(struct glimpse) glimpses;
	struct trace trace; // empty when we have no stack
	struct stack *stack;
	char *doing;

	VEC(struct kept_verdict) verdicts; // on this trace

	struct wait wait;
	int guesses;	     // looks spent on a provisional wait
	double watched_from; // the look that first saw this wait
	double polled_at;    // the last look that caught it in a polling wait, not between naps
	uint64_t polled_run_ns;
	double parked_since; // on clock_now()'s scale; NAN when unknown

	struct actor *thread; // in the snapshot being made
	bool checked;	      // thread->steady has been worked out
};

// Reads the thread's memory as it was when its stack was taken, as far as we can.
bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size);

// The lock's bytes during the thread's stop in this look, or NULL.
const uint8_t *task_glimpse(const struct task *task, const struct wait *lock);

// libc's record of the thread, and the base of its thread-local storage; 0 when unknown. They are
// the same unless arch->thread_record_precedes.
uint64_t task_pthread(const struct task *task);
uint64_t task_thread_pointer(const struct task *task);
