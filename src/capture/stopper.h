// The only code that uses ptrace. It stops threads briefly and leaves them as it found them.
#pragma once

#include "arch/arch.h"
#include "target/live.h"

enum stop_result {
	STOP_PENDING,
	STOP_DONE,
	STOP_GONE,
	STOP_REFUSED,	// another tracer has it, or we may not trace
	STOP_DECLINED,	// by is_safe
	STOP_TIMED_OUT, // it got no CPU, or sleeps where no signal reaches it
};

struct stop_request {
	struct live_target *live;
	pid_t tid;
	void *owner; // the caller's
	enum stop_result result;
	bool (*is_safe)(void *owner); // asked at the last moment before the stop
};

// Called while the thread is stopped, so it should only copy.
typedef void stop_visitor(struct stop_request *request, const struct stopped_state *state);

struct stopper;

// Runs job on a new thread, with our signals held back. Whatever job leaves stopped is released
// when it returns, and the end of that thread frees any tracee that never came to a stop.
struct error *stopper_run(void (*job)(struct stopper *stopper, void *context), void *context);

// The same, but the threads stay stopped, and our signals held back, until stopper_release().
struct error *stopper_hold(void (*job)(struct stopper *stopper, void *context), void *context,
			   struct stopper **ret);
void stopper_release(struct stopper *stopper); // accepts NULL

// From a job: stops each thread and visits it. It then runs again at once, unless keep is set.
void stopper_stop(struct stopper *stopper, struct stop_request *requests, size_t count,
		  stop_visitor *visit, bool keep);

// The same without keep, for a few threads: none is visited before all have been told to stop and
// meanwhile has been called, with the job's context.
void stopper_stop_together(struct stopper *stopper, struct stop_request *requests, size_t count,
			   stop_visitor *visit, void (*meanwhile)(void *context));
