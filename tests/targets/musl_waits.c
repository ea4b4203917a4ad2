/* What only musl needs tested: its own locks, and stacks through code with no unwind tables. */
#include <threads.h>

#include "target.h"

static pthread_mutex_t mutexes[2];
static pthread_cond_t the_condvar = PTHREAD_COND_INITIALIZER;
static sem_t step;

static void init_mutexes(const char *type)
{
	pthread_mutexattr_t attr;
	MUST(pthread_mutexattr_init(&attr));
	if (strcmp(type, "recursive") == 0)
		MUST(pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE));
	else if (strcmp(type, "errorcheck") == 0)
		MUST(pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_ERRORCHECK));
	else if (strcmp(type, "robust") == 0)
		MUST(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST));
	else if (strcmp(type, "pi") == 0)
		MUST(pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT));
	for (size_t i = 0; i < COUNT(mutexes); i++)
		MUST(pthread_mutex_init(&mutexes[i], &attr));
	report_lock("mutex", &mutexes[0]);
}

static void two_waiters(void (*wait)(void *), void *arg)
{
	spawn("waiter", wait, arg);
	spawn("waiter", wait, arg);
}

FRAME static void take(void *mutex)
{
	pthread_mutex_lock(mutex);
}

FRAME static void take_both(void *first)
{
	static int arrived;
	take(first);
	__atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < 2)
		sched_yield();
	take(&mutexes[first == &mutexes[0]]);
}

static void cycle(char **args)
{
	init_mutexes(args[0]);
	spawn("waiter", take_both, &mutexes[0]);
	spawn("waiter", take_both, &mutexes[1]);
}

static void abandoned_mutex(char **args)
{
	init_mutexes(args[0]);
	MUST(pthread_join(spawn("holder", take, mutexes), NULL));
	two_waiters(take, mutexes);
}

FRAME static void await_condvar(void *condvar)
{
	pthread_mutex_lock(mutexes);
	sem_post(&step);
	for (;;)
		pthread_cond_wait(condvar, mutexes);
}

/* condvar private|shared|broadcast */
static void condvar(char **args)
{
	pthread_condattr_t attr;
	MUST(pthread_condattr_init(&attr));
	MUST(pthread_condattr_setpshared(&attr, strcmp(args[0], "shared") == 0));
	MUST(pthread_cond_init(&the_condvar, &attr));
	init_mutexes("errorcheck");
	report_lock("condvar", &the_condvar);
	two_waiters(await_condvar, &the_condvar);
	if (strcmp(args[0], "broadcast") != 0)
		return;
	MUST(sem_wait(&step));
	MUST(sem_wait(&step));
	take(mutexes);
	pthread_cond_broadcast(&the_condvar);
}

FRAME static void arrive(void *barrier)
{
	pthread_barrier_wait(barrier);
}

/* barrier private|shared */
static void barrier(char **args)
{
	pthread_barrier_t *object = malloc(sizeof(*object));
	pthread_barrierattr_t attr;
	MUST(pthread_barrierattr_init(&attr));
	MUST(pthread_barrierattr_setpshared(&attr, strcmp(args[0], "shared") == 0));
	MUST(pthread_barrier_init(object, &attr, 5));
	report_lock("barrier", object);
	two_waiters(arrive, object);
}

FRAME static void initialise(void)
{
	sem_post(&step);
	sleep_forever();
}

FRAME static void run_once(void *control)
{
	pthread_once(control, initialise);
}

static void once(char **args)
{
	(void)args;
	static pthread_once_t controls[2];
	report_lock("once", controls);
	spawn("bystander", run_once, controls + 1);
	spawn("holder", run_once, controls);
	MUST(sem_wait(&step));
	MUST(sem_wait(&step));
	two_waiters(run_once, controls);
}

FRAME static void idle(void *unused)
{
	(void)unused;
	sleep_forever();
}

FRAME static void await_thread(void *thread)
{
	pthread_join(*(pthread_t *)thread, NULL);
}

static void join(char **args)
{
	(void)args;
	static pthread_t thread;
	thread = spawn("holder", idle, NULL);
	spawn("waiter", await_thread, &thread);
}

FRAME static void print(void *stream)
{
	fprintf(stream, "%d\n", own_tid());
}

static void lock_stream(void *stream)
{
	flockfile(stream);
}

/* stdio held|abandoned */
static void stdio(char **args)
{
	if (strcmp(args[0], "held") == 0)
		flockfile(stderr);
	else
		MUST(pthread_join(spawn("holder", lock_stream, stderr), NULL));
	two_waiters(print, stderr);
}

static ssize_t write_never(void *cookie, const char *bytes, size_t size)
{
	(void)cookie, (void)bytes, (void)size;
	initialise();
	return 0;
}

FRAME static void flush_all(void *unused)
{
	(void)unused;
	fflush(NULL);
}

FRAME static void open_stream(void *unused)
{
	(void)unused;
	fclose(fopen("/dev/null", "r"));
}

/* fflush(NULL) holds the lock of the list of streams, which fopen needs. */
static void internal(char **args)
{
	(void)args;
	fputs("x", fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_never}));
	spawn("holder", flush_all, NULL);
	MUST(sem_wait(&step));
	two_waiters(open_stream, NULL);
}

FRAME static int compare(const void *a, const void *b)
{
	(void)a, (void)b;
	sleep_forever();
}

FRAME static void in_qsort(void *unused)
{
	int numbers[] = {3, 2, 1};
	qsort(numbers, COUNT(numbers), sizeof(*numbers), compare);
	idle(unused);
}

FRAME static void in_printf(void *unused)
{
	FILE *stream = fopencookie(unused, "w", (cookie_io_functions_t){.write = write_never});
	setvbuf(stream, NULL, _IONBF, 0);
	fprintf(stream, "%500.3f", 1.5);
}

FRAME static void handler(int number)
{
	(void)number;
	sleep_forever();
}

FRAME static void in_signal(void *unused)
{
	(void)unused;
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

FRAME static void in_abort(void *unused)
{
	(void)unused;
	signal(SIGABRT, handler);
	abort();
}

FRAME static void in_exit(void *unused)
{
	atexit(initialise);
	exit(unused != NULL);
}

FRAME static void in_thread_exit(void *unused)
{
	pthread_cleanup_push(idle, unused);
	pthread_exit(NULL);
	pthread_cleanup_pop(0);
}

FRAME static void in_cancel(void *unused)
{
	pthread_cleanup_push(idle, unused);
	pthread_cancel(pthread_self());
	sleep(3600);
	pthread_cleanup_pop(0);
}

FRAME static void in_sleep(void *unused)
{
	(void)unused;
	sleep(3600);
}

FRAME static int in_c11(void *unused)
{
	(void)unused;
	report_thread("in_c11");
	sem_post(&step);
	sleep_forever();
}

/* Each thread's role is the function that it runs. */
static void stacks(char **args)
{
	(void)args;
	thrd_t thread;
	MUST(thrd_create(&thread, in_c11, NULL));
	MUST(sem_wait(&step));
#define SPAWN(function) spawn(#function, function, NULL)
	SPAWN(in_qsort);
	SPAWN(in_printf);
	SPAWN(in_signal);
	SPAWN(in_abort);
	SPAWN(in_exit);
	SPAWN(in_thread_exit);
	SPAWN(in_cancel);
	SPAWN(in_sleep);
}

FRAME static void churn(void *unused)
{
	for (unsigned i = 0;; i++) {
		char *text = malloc(64 + i % 4096);
		snprintf(text, 64, "%g %s %p", i * 1.5, "text", unused);
		time_t number = (time_t)strtod(text, NULL);
		strftime(text, 64, "%c", gmtime(&number));
		free(text);
	}
}

static void busy(char **args)
{
	(void)args;
	spawn_busy("churn", churn, NULL);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"cycle", cycle},     {"abandoned-mutex", abandoned_mutex},
		{"condvar", condvar}, {"barrier", barrier},
		{"once", once},	      {"join", join},
		{"stdio", stdio},     {"internal", internal},
		{"stacks", stacks},   {"busy", busy},
	};
	MUST(sem_init(&step, 0, 0));
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
