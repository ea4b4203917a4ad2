/* For targets that time themselves. */
#pragma once

#include "target.h"

static inline double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Between a half and one and a half times the mean. */
static inline double about(double mean, unsigned *seed)
{
	return mean * (0.5 + (double)rand_r(seed) / RAND_MAX);
}

/* These two are inlined, so that the time belongs to their caller. */
__attribute__((always_inline)) static inline void compute_for(double seconds)
{
	for (double end = now() + seconds; now() < end;)
		for (volatile int i = 0; i < 200; i++)
			;
}

__attribute__((always_inline)) static inline void sleep_for(double seconds)
{
	usleep((useconds_t)(seconds * 1e6));
}
