/* Programs that a careless tracer would harm, and that count the harm for themselves. */
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>

#include "target.h"

static atomic_long rounds, lost, stray;
static __thread volatile sig_atomic_t delivered;

static void on_own_signal(int signal)
{
	(void)signal;
	delivered = 1;
}

static void on_stray_signal(int signal)
{
	(void)signal;
	stray++;
}

/* raise() returns after the handler has run, unless a tracer swallowed the signal. */
FRAME static void signal_self(void *arg)
{
	(void)arg;
	for (;; rounds++) {
		delivered = 0;
		MUST(raise(SIGUSR1));
		lost += !delivered;
	}
}

FRAME static void wait_for_main(void *mutex)
{
	pthread_mutex_lock(mutex);
}

/* `dump --settle` goes on sampling only while someone waits for a lock. */
static void keep_lockwatch_looking(void)
{
	static pthread_mutex_t bait = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&bait);
	spawn("waiter", wait_for_main, &bait);
}

static void report_signals(const char *command)
{
	say("%s rounds=%ld lost=%ld stray=%ld", command, (long)rounds, (long)lost, (long)stray);
}

static void signals(char **args)
{
	(void)args;
	MUST(signal(SIGUSR1, on_own_signal) == SIG_ERR);
	MUST(signal(SIGTRAP, on_stray_signal) == SIG_ERR);
	MUST(signal(SIGCONT, on_stray_signal) == SIG_ERR);
	keep_lockwatch_looking();
	spawn_busy("signaller", signal_self, NULL);
	spawn_busy("signaller", signal_self, NULL);
	serve(report_signals);
}

/* The calls that fail with EINTR after a ptrace stop, even with no signal handler. */
static struct timespec timeout;
static int epoll_fd, sockets[2], semaphore_set;
static long work_us;

static int call_epoll_wait(void)
{
	struct epoll_event event;
	return epoll_wait(epoll_fd, &event, 1,
			  (int)(timeout.tv_sec * 1000 + timeout.tv_nsec / 1000000));
}

static int call_sigtimedwait(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	return sigtimedwait(&set, NULL, &timeout);
}

static int call_semtimedop(void)
{
	struct sembuf take = {.sem_op = -1};
	return semtimedop(semaphore_set, &take, 1, &timeout);
}

static int call_recv(void)
{
	char byte;
	return (int)recv(sockets[0], &byte, 1, 0);
}

static int call_read(void)
{
	char byte;
	return (int)read(sockets[0], &byte, 1);
}

static struct call {
	const char *name;
	int (*make)(void);
	atomic_long timeouts, failures;
} calls[] = {
	{.name = "epoll_wait", .make = call_epoll_wait},
	{.name = "sigtimedwait", .make = call_sigtimedwait},
	{.name = "semtimedop", .make = call_semtimedop},
	{.name = "recv", .make = call_recv},
	{.name = "read", .make = call_read},
};

static long now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FRAME static void repeat_call(void *arg)
{
	for (struct call *call = arg;;) {
		for (long end = now_us() + work_us; now_us() < end;)
			;
		if (call->make() == 0 || errno == EAGAIN)
			call->timeouts++;
		else
			call->failures++;
	}
}

static void report_calls(const char *command)
{
	char line[400] = "";
	for (size_t i = 0, used = 0; i < COUNT(calls); i++, used = strlen(line))
		snprintf(line + used, sizeof(line) - used, " %s.timeouts=%ld %s.failures=%ld",
			 calls[i].name, (long)calls[i].timeouts, calls[i].name,
			 (long)calls[i].failures);
	say("%s%s", command, line);
}

/* calls SEMAPHORE-SET|new TIMEOUT-MS WORK-US. A new set is never removed, so it suits only a VM. */
static void blocking_calls(char **args)
{
	semaphore_set = strcmp(args[0], "new") == 0 ? semget(IPC_PRIVATE, 1, 0600) : number_arg(args[0], -1);
	long timeout_ms = number_arg(args[1], 1);
	work_us = number_arg(args[2], 0);
	timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000};
	struct timeval socket_timeout = {timeout.tv_sec, timeout.tv_nsec / 1000};
	epoll_fd = epoll_create1(0);
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	MUST(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &socket_timeout,
			sizeof(socket_timeout)));
	keep_lockwatch_looking();
	for (size_t i = 0; i < COUNT(calls); i++)
		launch_thread(calls[i].name, repeat_call, &calls[i], work_us > 0);
	serve(report_calls);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"signals", signals},
						    {"calls", blocking_calls}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
