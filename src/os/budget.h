// Spacing out costly work, so that it takes a small share of lockwatch's time.
#pragma once

#include <math.h>
#include <time.h>

#include "base/clock.h"

// This thread's CPU time. Being kept off the CPU must not make cheap work seem dear.
static inline double work_done(void)
{
	struct timespec used = {0};
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

// When to repeat the work done since work_before, for it to take that share of the time at most.
static inline double repeat_within_share(double work_before, double share, double soonest_s)
{
	return clock_now() + fmax(soonest_s, (work_done() - work_before) / share);
}

static inline double repeat_after(double work_before, double soonest_s)
{
	return repeat_within_share(work_before, 0.02, soonest_s);
}
