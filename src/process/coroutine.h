// What a runtime says of the coroutines that it schedules on the threads of a process.
#pragma once

#include "model/snapshot.h"

// A lock that its code goes on to release, without taking it first.
struct coroutine_hold {
	uint64_t address;
	enum lock_mode mode;
	unsigned depth;	    // how many real frames lie beyond the one that holds it
	const char *reason; // interned
};

// As in struct wait. None has a timeout.
struct coroutine_wait {
	const struct lock_kind *kind; // NULL when it waits for no object
	uint64_t address, key;
	uint32_t size;
	int layout;
	enum lock_mode mode;
};

struct coroutine {
	uint64_t id;
	enum thread_state state;
	pid_t tid;	     // of the task that it is on, or 0
	const char *name;    // the function that it was started for; interned, or NULL
	const char *doing;   // a literal, or interned
	const char *reason;  // the runtime's word for why it is parked; interned, or NULL
	struct stack *stack; // the runtime's reference
	struct coroutine_wait wait;
	double watched_s;    // for which it is known to have stayed as it is
	double parked_since; // on clock_now()'s scale, and perhaps too late; NAN when unknown
	bool needs_pass;     // one more, before its wait can count as unbroken
	bool idle;	     // it waits for time or input, or for the runtime to need it
	bool is_runtimes;    // it runs none of the program's code
	bool is_main;
	struct misgiving misgiving; // if it lasts
	VEC(struct coroutine_hold) holds;
};

// What could wake a coroutine that waits for an event, besides another coroutine or a thread.
enum outside_cause {
	CAUSE_NONE,
	CAUSE_POSSIBLE, // a function that a timer will run, or a signal
	CAUSE_EXPECTED, // one of them waits for a timer
};

struct coroutine_list {
	VEC(struct coroutine *) all;
	// CAUSE_EXPECTED too while one of the program's coroutines is awake or idle.
	enum outside_cause cause;
	double still_s; // for which there has been no cause, and none of them has stirred
	double read_at; // when the last of them was
	size_t unread;	// coroutines beyond those listed
};

// state is what the runtime's open gave.
struct scheduler {
	const char *runtime, *noun; // as in struct actor
	// They are read once for each pass, which a time stands for. The list lasts until the next.
	const struct coroutine_list *(*list)(void *state, double pass);
	void (*infer_holds)(void *state);
	bool (*may_finish)(void *state); // whether any is seen to count a wait group down
	// Whether one of those listed has not run since.
	bool (*has_stayed)(void *state, const struct coroutine *coroutine);
};
