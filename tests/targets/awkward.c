/* Programs whose threads are hard to catch at rest, or unsafe to stop while they run. */
#include <stdatomic.h>
#include <sys/socket.h>
#include <ucontext.h>

#include "target.h"

enum { MEMBERS = 8, TICK_NS = 250000, TRANSFER = 8 << 20, COROUTINE_STACK = 1 << 16 };

static pthread_mutex_t locks[MEMBERS];
static pthread_barrier_t all_hold_one;
static atomic_long rounds, cut_short;

static void report_counts(const char *command)
{
	say("%s rounds=%ld short=%ld", command, (long)rounds, (long)cut_short);
}

static void on_tick(int signal)
{
	(void)signal;
	for (volatile int spin = 0; spin < 2000; spin++)
		;
}

/* As a wall-clock profiler does. */
static void start_ticks(void)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
	event._sigev_un._tid = own_tid();
	timer_t timer;
	MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
	MUST(timer_settime(timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL));
}

FRAME static void lock_in_a_ring(void *arg)
{
	pthread_mutex_t *mine = arg;
	pthread_mutex_lock(mine);
	pthread_barrier_wait(&all_hold_one);
	start_ticks();
	rounds++;
	pthread_mutex_lock(&locks[(mine - locks + 1) % MEMBERS]);
}

FRAME static void lock_in_order(void *arg)
{
	start_ticks();
	for (size_t turn = (size_t)((pthread_mutex_t *)arg - locks);; turn++, rounds++) {
		size_t first = turn % 3, second = first + 1 + turn / 3 % (3 - first);
		pthread_mutex_lock(&locks[first]);
		pthread_mutex_lock(&locks[second]);
		sched_yield();
		pthread_mutex_unlock(&locks[second]);
		pthread_mutex_unlock(&locks[first]);
	}
}

/* profiled ring|ordered restart|eintr */
static void profiled(char **args)
{
	struct sigaction action = {.sa_handler = on_tick,
				   .sa_flags = strcmp(args[1], "restart") == 0 ? SA_RESTART : 0};
	MUST(sigaction(SIGPROF, &action, NULL));
	MUST(pthread_barrier_init(&all_hold_one, NULL, MEMBERS));
	for (size_t i = 0; i < MEMBERS; i++)
		spawn_busy("member", strcmp(args[0], "ring") == 0 ? lock_in_a_ring : lock_in_order,
			   &locks[i]);
	serve(report_counts);
}

static int ends[2];
static sem_t may_flow;

/* With no signal handler in the program, a blocking write never returns a short count. */
FRAME static void write_in_bulk(void *arg)
{
	(void)arg;
	static char data[TRANSFER];
	for (;; rounds++)
		cut_short += write(ends[1], data, sizeof(data)) != sizeof(data);
}

FRAME static void drain(void *arg)
{
	(void)arg;
	static char data[1 << 16];
	while (sem_wait(&may_flow))
		;
	while (read(ends[0], data, sizeof(data)) > 0)
		;
}

static void start_flow_or_report(const char *command)
{
	if (strcmp(command, "flow") == 0)
		MUST(sem_post(&may_flow));
	else
		report_counts(command);
}

/* stream pipe|socket. The writer sleeps in its first call until the command "flow". */
static void stream(char **args)
{
	MUST(strcmp(args[0], "pipe") == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST(sem_init(&may_flow, 0, 0));
	spawn("writer", write_in_bulk, NULL);
	spawn("reader", drain, NULL);
	serve(start_flow_or_report);
}

FRAME static void coroutine_body(void)
{
	pthread_mutex_lock(&locks[0]);
}

FRAME static void run_coroutine(void *arg)
{
	ucontext_t inside, outside;
	MUST(getcontext(&inside));
	inside.uc_stack = (stack_t){.ss_sp = arg, .ss_size = COROUTINE_STACK};
	inside.uc_link = &outside;
	makecontext(&inside, coroutine_body, 0);
	MUST(swapcontext(&outside, &inside));
}

static void coroutine(char **args)
{
	(void)args;
	static char stack[COROUTINE_STACK];
	pthread_mutex_lock(&locks[0]);
	spawn("waiter", run_coroutine, stack);
}

static void *end_at_once(void *arg)
{
	return arg;
}

static void start_thread(const char *command)
{
	(void)command;
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, end_at_once, NULL));
}

/* Starts a thread for each line. */
static void births(char **args)
{
	(void)args;
	serve(start_thread);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"profiled", profiled},
						    {"stream", stream},
						    {"coroutine", coroutine},
						    {"births", births}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
