// The source for a profile: catches the busy threads and their locks at one instant.
//
// An ordinary pass reads a thread, and stops it some time later if it ran. That gives the thread
// two chances to be seen waiting. Meanwhile we keep a holder off its CPU, so waiters pile up, and
// by the time we read the lock it has changed hands. Here all is made ready before the
// instant, any tracer included; each thread is judged once; and all else is left for later.
#pragma once

#include "capture/threads.h"

struct instant_process {
	struct live_process *process;
	lock_copies during_stops;
	lock_copies *at_instant; // filled in
};

// Sleeps until when, and sets capture->now to the instant. Threads that have lately kept still,
// and any beyond the first 48, are left to the ordinary pass.
struct error *instant_sample(struct capture *capture, double when,
			     const struct instant_process *processes, size_t count);
