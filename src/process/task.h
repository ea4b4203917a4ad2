// A thread as of one sample: the sample, and all that is derived from it. The thread's next sample
// makes a new task, so what was seen at one moment is never paired with another.
#pragma once

#include "capture/sample.h"
#include "process/guest.h"
#include "process/rule.h"
#include "process/wait.h"

// What the earlier samples of the same wait add up to. Times are on clock_now()'s scale.
struct wait_age {
	double since;	      // the pass that first saw it
	double watched_since; // its first sample
	double parked_since;  // NAN when unknown
	double held_s;	      // for which we have since kept the threads from running
	uint64_t first_run_ns;
	// Of a polling wait, the last sample that caught the thread in it and not between naps:
	double seen_at;
	uint64_t seen_run_ns;
	uint64_t caller_pc, caller_sp; // the frame that called the lock's code
	bool napped;		       // some sample found it asleep
};

// What its code says of one lock.
struct known_hold {
	uint64_t address, value; // the lock, and its word
	enum hold_question {
		WILL_RELEASE,
		WHERE_IT_RELEASES,
		HAS_TAKEN,
		HAS_TAKEN_AND_MAY_RELEASE
	} asked;
	struct hold hold;
};

struct task {
	const struct sample sample;
	struct process_state *process;

	struct trace trace; // empty when we have no stack
	struct guest guest;
	struct stack *stack; // of both
	char *doing;
	struct wait wait;
	struct wait_age age;
	bool resuming; // stopped by us on its way back into a wait that a signal interrupted
	struct misgiving misgiving;
	bool was_checked; // for that
	bool guessed;	  // its stack rests on a register that we searched for
	VEC(struct known_hold) holds;

	// What the resolver has asked about the thread, so that it does not ask for ever.
	struct requests {
		double examined_at, stop_asked_at;
		unsigned in_pass, stops_in_pass, guesses;
	} requests;
};

// Reads the thread's memory as it was when its stack was taken, as far as we can.
bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size);

// libc's record of the thread, and the base of its thread-local storage; 0 when unknown. They are
// the same unless arch->thread_record_precedes.
uint64_t task_pthread(const struct task *task);
uint64_t task_thread_pointer(const struct task *task);
