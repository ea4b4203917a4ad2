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
		// A thread that is mostly in the kernel would be spared every stop.
		for (volatile int work = 0; work < 20000; work++)
			;
	}
}

/* Real-time signals queue in order, so a gap in their serial numbers is a loss. */
enum { TO_PROCESS, TO_THREAD, STREAMS };
enum { MOST_QUEUED = 64, SERIALS = 1 << 30 };
static atomic_int next_serial[STREAMS];
static atomic_long received;

static void on_numbered_signal(int signal, siginfo_t *info, void *context)
{
	(void)context;
	atomic_int *next = &next_serial[signal - SIGRTMIN];
	lost += info->si_value.sival_int != *next;
	*next = (info->si_value.sival_int + 1) % SERIALS;
	received++;
}

static void mask_numbered_signals(int how)
{
	sigset_t set;
	sigemptyset(&set);
	for (int stream = 0; stream < STREAMS; stream++)
		sigaddset(&set, SIGRTMIN + stream);
	MUST(pthread_sigmask(how, &set, NULL));
}

FRAME static void receive_numbered(void *arg)
{
	mask_numbered_signals(SIG_UNBLOCK);
	signal_self(arg);
}

FRAME static void send_numbered(void *receiver)
{
	for (int serial = 0;; serial = (serial + 1) % SERIALS) {
		while ((serial - next_serial[TO_PROCESS] + SERIALS) % SERIALS > MOST_QUEUED)
			usleep(100);
		union sigval value = {.sival_int = serial};
		MUST(sigqueue(getpid(), SIGRTMIN + TO_PROCESS, value));
		MUST(pthread_sigqueue(*(pthread_t *)receiver, SIGRTMIN + TO_THREAD, value));
		if (serial % 16 == 0)
			usleep(100);
	}
}

FRAME static void wait_for_main(void *mutex)
{
	pthread_mutex_lock(mutex);
}

/* `dump --settle` goes on sampling only while someone waits for a lock. */
static void keep_lockwatch_sampling(void)
{
	static pthread_mutex_t bait = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&bait);
	spawn("waiter", wait_for_main, &bait);
}

static void report_signals(const char *command)
{
	say("%s rounds=%ld numbered=%ld lost=%ld stray=%ld", command, (long)rounds, (long)received,
	    (long)lost, (long)stray);
}

static void signals(char **args)
{
	(void)args;
	MUST(signal(SIGUSR1, on_own_signal) == SIG_ERR);
	MUST(signal(SIGTRAP, on_stray_signal) == SIG_ERR);
	MUST(signal(SIGCONT, on_stray_signal) == SIG_ERR);
	struct sigaction action = {.sa_sigaction = on_numbered_signal, .sa_flags = SA_SIGINFO};
	for (int stream = 0; stream < STREAMS; stream++)
		MUST(sigaction(SIGRTMIN + stream, &action, NULL));
	mask_numbered_signals(SIG_BLOCK);
	keep_lockwatch_sampling();
	pthread_t receiver = spawn_busy("signaller", receive_numbered, NULL);
	spawn_busy("sender", send_numbered, &receiver);
	serve(report_signals);
}

/* The calls that fail with EINTR after a ptrace stop, even with no signal handler. */
static struct timespec timeout;
static int epoll_fd, sockets[2], semaphore_set;
static long work_us;
static atomic_long longest_us;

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
		long start = now_us();
		if (call->make() == 0 || errno == EAGAIN)
			call->timeouts++;
		else
			call->failures++;
		long took = now_us() - start;
		if (took > longest_us)
			longest_us = took;
	}
}

static void report_calls(const char *command)
{
	char line[400] = "";
	for (size_t i = 0, used = 0; i < COUNT(calls); i++, used = strlen(line))
		snprintf(line + used, sizeof(line) - used, " %s.timeouts=%ld %s.failures=%ld",
			 calls[i].name, (long)calls[i].timeouts, calls[i].name,
			 (long)calls[i].failures);
	say("%s%s longest_us=%ld", command, line, (long)longest_us);
}

/* calls SEMAPHORE-SET|new TIMEOUT-MS WORK-US. A new set is never removed, so it suits only a VM. */
static void blocking_calls(char **args)
{
	semaphore_set = strcmp(args[0], "new") == 0 ? semget(IPC_PRIVATE, 1, 0600)
						    : number_arg(args[0], -1);
	long timeout_ms = number_arg(args[1], 1);
	work_us = number_arg(args[2], 0);
	timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000};
	struct timeval socket_timeout = {timeout.tv_sec, timeout.tv_nsec / 1000};
	epoll_fd = epoll_create1(0);
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	MUST(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &socket_timeout,
			sizeof(socket_timeout)));
	keep_lockwatch_sampling();
	for (size_t i = 0; i < COUNT(calls); i++)
		launch_thread(calls[i].name, repeat_call, &calls[i], work_us > 0);
	serve(report_calls);
}

/* The kernel drops an ignored signal as it is sent, unless the thread it is sent to is traced. */
FRAME static void send_ignored(void *arg)
{
	// Nor is one that is blocked, as all are while the main thread starts the others.
	while (!rounds)
		sched_yield();
	for ((void)arg;; usleep(1000))
		MUST(kill(getpid(), SIGWINCH));
}

FRAME static void serve_calls(void *arg)
{
	(void)arg;
	serve(report_calls);
}

/* The main thread computes, another is in epoll_wait, and ignored signals keep coming. */
static void ignored_signals(char **args)
{
	timeout.tv_sec = 3600;
	epoll_fd = epoll_create1(0);
	spawn(calls[0].name, repeat_call, &calls[0]);
	spawn_busy("sender", send_ignored, args);
	spawn("server", serve_calls, args);
	for (;;)
		rounds++;
}

static void computing(char **args)
{
	spawn("server", serve_calls, args);
	for (;;)
		rounds++;
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"signals", signals},
						    {"calls", blocking_calls},
						    {"ignored", ignored_signals},
						    {"computing", computing}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
