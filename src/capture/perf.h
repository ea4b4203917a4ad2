// The source for running threads that stops none. See perf_ring.h.
#pragma once

#include "capture/threads.h"

struct perf_request {
	struct live_thread *thread;
	struct sample sample;
	bool fell_asleep; // before the event could fire
};

typedef VEC(struct perf_request) perf_requests;

// Whether the process's running threads are sampled this way. The first call may take 10 ms.
bool perf_is_available(struct live_process *process);

// Asks for the registers and stack of a running thread, and takes the sample that they are for.
// False, leaving the sample, if it cannot have an event.
bool perf_request(perf_requests *requests, struct live_thread *thread, struct sample *sample);
// Gives those that are not on a CPU that long to get one.
void perf_await(perf_requests *requests, double patience_s);
// Delivers every sample, and frees the list. A thread that is late has its stack from before.
void perf_deliver(perf_requests *requests);
