/* For a benchmark's target: counts its work, and times events, since the harness last asked. */
#pragma once

#include "target.h"

enum { MAX_TIMED = 1 << 20 };

static _Atomic long meter_work, meter_timed;
static long meter_durations[MAX_TIMED];

static inline long meter_now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline void meter_time(long duration_ns)
{
	long slot = meter_timed++;
	if (slot < MAX_TIMED)
		meter_durations[slot] = duration_ns;
}

static inline int meter_compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

/* The on_command of serve(). */
static inline void meter_report(const char *command)
{
	static long since_ns;
	long work = meter_work, elapsed_ns = meter_now_ns() - since_ns, timed = meter_timed;
	size_t count = timed < MAX_TIMED ? (size_t)timed : MAX_TIMED;
	qsort(meter_durations, count, sizeof(*meter_durations), meter_compare);
	long median = meter_durations[count / 2], p99 = meter_durations[count * 99 / 100];
	meter_work = meter_timed = 0;
	since_ns = meter_now_ns();
	say("%s work=%ld ns=%ld timed=%ld p50_ns=%ld p99_ns=%ld", command, work, elapsed_ns, timed,
	    median, p99);
}
