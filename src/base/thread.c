#include "base/thread.h"

#include <signal.h>
#include <string.h>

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
