/*
 * Preloaded into lockwatch, so that a test can act between any two of its calls on a target. Each
 * is announced on the socket $TRIPWIRE_FD, as "before|after CALL ID RESULT", and waits for a byte.
 * Without a socket, lockwatch gets $TRIPWIRE_SIGNAL at step $TRIPWIRE_STEP of its stops.
 */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "target.h"

static void announce(const char *when, const char *call, long id, long result)
{
	int fd = number_arg(getenv("TRIPWIRE_FD"), -1);
	if (fd < 0)
		return;
	char line[64];
	int length = snprintf(line, sizeof(line), "%s %s %ld %ld", when, call, id, result);
	MUST(write(fd, line, (size_t)length) != length || read(fd, line, 1) != 1);
}

static long make_call(const char *call, long id, long number, const long *args)
{
	// lockwatch's own timer signal is dropped, or it would abandon a call that seems slow.
	sigset_t nudge, old;
	sigemptyset(&nudge);
	sigaddset(&nudge, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &nudge, &old);
	announce("before", call, id, 0);
	long result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	int code = errno;
	announce("after", call, id, result);
	while (sigtimedwait(&nudge, NULL, &(struct timespec){0}) > 0)
		;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	errno = code;
	return result;
}

/* Before any ptrace call but a seize, lockwatch has a thread in its grip. */
static void count_step(void)
{
	static int steps;
	if (++steps != number_arg(getenv("TRIPWIRE_STEP"), 0))
		return;
	MUST(kill(getpid(), number_arg(getenv("TRIPWIRE_SIGNAL"), 0)));
	usleep(1000); /* for the signal to act, if it is going to */
}

long ptrace(enum __ptrace_request request, ...)
{
	va_list args;
	va_start(args, request);
	long id = va_arg(args, pid_t);
	void *address = va_arg(args, void *);
	void *data = va_arg(args, void *);
	va_end(args);
	const char *call = request == PTRACE_SEIZE	 ? "seize"
			   : request == PTRACE_INTERRUPT ? "interrupt"
			   : request == PTRACE_DETACH	 ? "detach"
							 : "other";
	if (request != PTRACE_SEIZE)
		count_step();
	return make_call(call, id, SYS_ptrace, (long[6]){request, id, (long)address, (long)data});
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
			 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	long args[] = {pid, (long)lvec, (long)liovcnt, (long)rvec, (long)riovcnt, (long)flags};
	return make_call("read", pid, SYS_process_vm_readv, args);
}
