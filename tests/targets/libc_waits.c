/* Threads that wait inside glibc, other than for a plain mutex. Builds against glibc 2.17 too. */
#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sys/sem.h>

#include "scenes.h"

static pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t the_condvar = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t the_barrier;
static pthread_once_t the_once = PTHREAD_ONCE_INIT, other_once = PTHREAD_ONCE_INIT;
static pthread_t the_thread;
static const char *variant;

/* Newer than 2.17, so found at run time. */
extern int clockjoin(pthread_t, void **, clockid_t,
		     const struct timespec *) __asm__("pthread_clockjoin_np") __attribute__((weak));
extern int c11_join(pthread_t, int *) __asm__("thrd_join") __attribute__((weak));
extern void c11_once(pthread_once_t *, void (*)(void)) __asm__("call_once") __attribute__((weak));

FRAME static void idle(void *unused)
{
	(void)unused;
	arrive_and_sleep();
}

FRAME static void join_it(void *unused)
{
	(void)unused;
	struct timespec wall = in_an_hour(CLOCK_REALTIME), steady = in_an_hour(CLOCK_MONOTONIC);
	if (is(variant, "timed"))
		pthread_timedjoin_np(the_thread, NULL, &wall);
	else if (is(variant, "clock") && clockjoin)
		clockjoin(the_thread, NULL, CLOCK_MONOTONIC, &steady);
	else if (is(variant, "c11") && c11_join)
		c11_join(the_thread, NULL);
	else
		pthread_join(the_thread, NULL);
}

static void join(char **args)
{
	variant = args[0];
	the_thread = spawn_and_await("holder", idle, NULL);
	spawn("waiter", join_it, NULL);
}

FRAME static void initialise(void)
{
	arrive_and_sleep();
}

FRAME static void run_once(void *once)
{
	if (is(variant, "c11") && c11_once)
		c11_once(once, initialise);
	else
		pthread_once(once, initialise);
}

static void once(char **args)
{
	variant = args[0];
	report_lock("the_once", &the_once);
	spawn_and_await("bystander", run_once, &other_once);
	spawn_and_await("holder", run_once, &the_once);
	spawn("waiter", run_once, &the_once);
	spawn("waiter", run_once, &the_once);
}

FRAME static void hold_stream(void *stream)
{
	flockfile(stream);
	arrive_and_sleep();
}

FRAME static void print(void *stream)
{
	fprintf(stream, "%d\n", own_tid());
}

FRAME static void flush(void *stream)
{
	fflush(stream);
}

static void stdio(char **args)
{
	static char buffer[64];
	FILE *stream = is(args[0], "stdout")   ? stdout
		       : is(args[0], "stderr") ? stderr
		       : is(args[0], "memory") ? fmemopen(buffer, sizeof(buffer), "w")
					       : fdopen(dup2(open(args[0], O_WRONLY), 20), "w");
	MUST(!stream);
	spawn_and_await("holder", hold_stream, stream);
	spawn("waiter", print, stream);
	spawn("waiter", flush, stream);
}

FRAME static int stay_in_list(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)info, (void)size, (void)unused;
	arrive_and_sleep();
}

FRAME static void walk_modules(void *unused)
{
	dl_iterate_phdr(stay_in_list, unused);
}

FRAME static void load(void *path)
{
	MUST(!dlopen(path, RTLD_NOW));
}

static void loader_list(char **args)
{
	(void)args;
	spawn_and_await("holder", walk_modules, NULL);
	spawn("waiter", walk_modules, NULL);
}

FRAME static void load_second(void *fifo)
{
	MUST(open(fifo, O_WRONLY) < 0);
	load("libm.so.6");
}

/* The loader keeps its lock while it opens the library, and this one is a FIFO. */
static void loader(char **args)
{
	spawn("waiter", load_second, args[0]);
	spawn("holder", load, args[0]);
}

static void yield(void)
{
	sched_yield();
}

/* Each of these takes one of libc's locks, and keeps it for most of the time that it runs. */
static void call_libc(void)
{
	static __thread void *volatile block;
	time_t now = 1700000000;
	struct tm fields;
	if (is(variant, "localtime"))
		localtime_r(&now, &fields);
	else if (is(variant, "setenv"))
		setenv("LOCKWATCH_TEST", "1", 1);
	else if (is(variant, "random"))
		srandom(1);
	else if (is(variant, "atexit"))
		MUST(atexit(yield));
	else if (is(variant, "malloc"))
		free(block = malloc(5000));
	else
		mallopt(M_PERTURB, 0);
}

FRAME static void call_again(int signal)
{
	(void)signal;
	call_libc();
	arrive();
}

FRAME static void call_forever(void *unused)
{
	(void)unused;
	call_libc();
	for (arrive();;)
		call_libc();
}

/* Interrupts a thread until its handler finds the lock taken. */
static void reenter(char **args)
{
	variant = args[0];
	struct sigaction action = {.sa_handler = call_again};
	MUST(sigaction(SIGUSR1, &action, NULL));
	pthread_t thread = spawn_and_await("waiter", call_forever, NULL);
	do {
		usleep(200);
		pthread_kill(thread, SIGUSR1);
	} while (await_arrival_or_sleep());
}

FRAME static void meet(void *barrier)
{
	pthread_barrier_wait(barrier);
}

FRAME static void meet_twice(void *barrier)
{
	meet(barrier);
	meet(barrier);
}

static void barrier(char **args)
{
	(void)args;
	report_lock("the_barrier", &the_barrier);
	MUST(pthread_barrier_init(&the_barrier, NULL, 3));
	spawn("waiter", meet_twice, &the_barrier);
	spawn("waiter", meet_twice, &the_barrier);
	meet(&the_barrier);
}

FRAME static void await_condvar(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&the_mutex);
	for (arrive();;)
		pthread_cond_wait(&the_condvar, &the_mutex);
}

/* The main thread wakes the waiters, and keeps their mutex. */
static void relock(char **args)
{
	report_lock("the_mutex", &the_mutex);
	for (int i = 0; i < 3; i++) {
		spawn_and_await("waiter", await_condvar, NULL);
		await_sleep();
	}
	pthread_mutex_lock(&the_mutex);
	for (int i = 0; i < 3; i++)
		(is(args[0], "signal") ? pthread_cond_signal
				       : pthread_cond_broadcast)(&the_condvar);
}

FRAME static void destroy_condvar(void *condvar)
{
	if (pthread_cond_destroy(condvar) == EBUSY)
		say("thread refused %d", own_tid()); /* before glibc 2.25 */
}

static void destroy(char **args)
{
	(void)args;
	spawn_and_await("holder", await_condvar, NULL);
	await_sleep();
	spawn("waiter", destroy_condvar, &the_condvar);
}

FRAME static void block_every_signal(void *unused)
{
	(void)unused;
	unsigned long long all = ~0ULL;
	MUST(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof(all)));
	arrive_and_sleep();
}

FRAME static void change_user(void *unused)
{
	(void)unused;
	MUST(setuid(getuid()));
}

static void setxid(char **args)
{
	(void)args;
	spawn_and_await("deaf", block_every_signal, NULL);
	spawn("waiter", change_user, NULL);
}

FRAME static void await_input(void *unused)
{
	(void)unused;
	int ends[2];
	char byte;
	MUST(pipe(ends));
	struct aiocb request = {.aio_fildes = ends[0], .aio_buf = &byte, .aio_nbytes = 1};
	const struct aiocb *list[] = {&request};
	MUST(aio_read(&request));
	MUST(aio_suspend(list, 1, NULL));
}

static void aio(char **args)
{
	(void)args;
	spawn("waiter", await_input, NULL);
}

FRAME static void take_sysv(void *id)
{
	struct sembuf both[] = {{.sem_num = 0, .sem_op = -1}, {.sem_num = 1, .sem_op = -1}};
	MUST(semop(number_arg(id, -1), both, 2));
}

static void sysv(char **args)
{
	struct sembuf post[] = {{.sem_num = 0, .sem_op = 1},
				{.sem_num = 1, .sem_op = 1},
				{.sem_num = 1, .sem_op = -1}};
	MUST(semop(number_arg(args[0], -1), post, 3));
	spawn("waiter", take_sysv, args[0]);
}

static pthread_once_t shared_once = PTHREAD_ONCE_INIT;

FRAME static void help(void *unused)
{
	time_t now = time(NULL);
	pthread_once(&shared_once, yield);
	/* Not under the stream's lock: this may open a file, which deadlocks with fflush(NULL). */
	localtime(&now);
	flockfile(stderr);
	sched_yield();
	funlockfile(stderr);
	arrive();
	(void)unused;
}

static void *help_and_end(void *unused)
{
	help(unused);
	return NULL;
}

/* Correct use of everything above, as fast as it will go. */
FRAME static void churn(void *unused)
{
	static volatile int turns;
	for (;;) {
		pthread_t helper;
		MUST(pthread_create(&helper, NULL, help_and_end, unused));
		pthread_mutex_lock(&the_mutex);
		if (++turns % 2)
			while (turns % 2)
				pthread_cond_wait(&the_condvar, &the_mutex);
		pthread_cond_broadcast(&the_condvar);
		pthread_mutex_unlock(&the_mutex);
		FILE *stream = fopen("/dev/null", "w");
		fprintf(stream, "%ld", random());
		fflush(NULL);
		fclose(stream);
		dlclose(dlopen("libm.so.6", RTLD_NOW));
		malloc_trim(0);
		MUST(pthread_join(helper, NULL));
		await_arrival();
		if (pthread_barrier_wait(&the_barrier))
			memset(&shared_once, 0, sizeof(shared_once));
		pthread_barrier_wait(&the_barrier);
	}
}

static void busy(char **args)
{
	(void)args;
	enum { WORKERS = 4 };
	MUST(pthread_barrier_init(&the_barrier, NULL, WORKERS));
	for (int i = 0; i < WORKERS; i++)
		spawn_busy("worker", churn, NULL);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{"join", join},	      {"once", once},	    {"stdio", stdio},
		{"loader", loader},   {"reenter", reenter}, {"loader-list", loader_list},
		{"barrier", barrier}, {"relock", relock},   {"destroy", destroy},
		{"setxid", setxid},   {"aio", aio},	    {"sysv", sysv},
		{"busy", busy},
	};
	(void)argc;
	scenes_init();
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
