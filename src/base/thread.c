#include "base/thread.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"

struct error *thread_start(void *(*run)(void *), void *argument, pthread_t *ret)
{
	sigset_t all, old;
	sigfillset(&all);
	// A blocked fault would kill us without running the handler that restores the terminal.
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	sigdelset(&all, SIGFPE);
	sigdelset(&all, SIGILL);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	int code = pthread_create(ret, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (code)
		return error_create(code, "cannot start a thread: %s; check ulimit -u and pids.max",
				    strerror(code));
	return NULL;
}

bool thread_join_within(pthread_t thread, double seconds)
{
	struct timespec until = clock_timespec(clock_now() + seconds);
	return pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) == 0;
}
