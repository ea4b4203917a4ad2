// The source that stops threads, for the stacks of running ones and for all registers.
#pragma once

#include "capture/stopper.h"
#include "capture/threads.h"

struct stop {
	struct live_thread *thread;
	struct sample sample;
};

typedef VEC(struct stop) stop_list;

// Adds a thread to be stopped, unless that would harm it. The locks are read during its stop, and
// the list takes them.
void stops_add(stop_list *stops, struct live_thread *thread, lock_copies locks);
// Stops each for as long as it takes to copy, delivers the samples, and frees the list. With
// together, all stay stopped for a moment, in which one that a real-time thread starves can stop
// too.
struct error *ptrace_sample(stop_list *stops, bool together);

struct hold_plan {
	bool everyone; // also the threads that start meanwhile
	double when;   // a profile's instant, or 0 for at once; becomes the time at which it began
};

// Stops all that can be stopped harmlessly, and keeps them so until stopper_release().
struct error *ptrace_hold(const thread_list *threads, struct hold_plan *plan, struct stopper **ret);

// For another source that stops threads: each stop goes through these, in this order.
struct stop_request stop_request_for(struct stop *stop);
stop_visitor stop_copy;
void stop_deliver(struct stop *stop, enum stop_result result);
