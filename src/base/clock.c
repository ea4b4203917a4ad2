#include "base/clock.h"

#include <errno.h>

static double read_clock(clockid_t id)
{
	struct timespec now;
	clock_gettime(id, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double clock_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

double clock_cpu(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

struct timespec clock_timespec(double seconds)
{
	time_t whole = (time_t)seconds;
	return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

void clock_sleep_until(double deadline)
{
	struct timespec until = clock_timespec(deadline);
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}
