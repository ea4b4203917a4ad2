/* Hangs through locks that record no owner. */
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "target.h"

static pthread_barrier_t all_started, both_hold;
static pthread_spinlock_t spin_lock;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int flags[2];
static volatile int never;

FRAME static void linger(void)
{
	while (!never)
		pause();
}

static inline void flag_lock(atomic_int *flag)
{
	while (atomic_exchange_explicit(flag, 1, memory_order_acquire))
		sched_yield();
}

static inline void flag_unlock(atomic_int *flag)
{
	atomic_store_explicit(flag, 0, memory_order_release);
}

/* A signal lands inside localtime, and its handler wants the time too. */

FRAME static void log_time(int signal)
{
	(void)signal;
	time_t now = 0;
	struct tm parts;

	MUST(!localtime_r(&now, &parts)); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

FRAME static void format_time(void *unreadable)
{
	time_t now = 0;
	/* localtime faults as it stores its result, with its lock held. */
	MUST(!localtime_r(&now, unreadable));
}

static void signal_in_localtime(char **args)
{
	(void)args;
	void *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = log_time}, NULL));
	spawn("logger", format_time, page);
}

/* malloc_stats prints with an arena locked, and the stream that it prints to is stuck. */

static ssize_t write_slowly(void *cookie, const char *bytes, size_t size)
{
	(void)cookie, (void)bytes;
	pthread_barrier_wait(&both_hold);
	linger();
	return (ssize_t)size;
}

FRAME static void print_statistics(void *arg)
{
	(void)arg;
	pthread_barrier_wait(&all_started);
	malloc_stats();
	linger();
}

FRAME static void allocate_some(void *arg)
{
	(void)arg;
	pthread_barrier_wait(&all_started);
	pthread_barrier_wait(&both_hold);
	void *volatile block = malloc(50000);
	free(block);
}

FRAME static void allocate_later(void *arg)
{
	(void)arg;
	pthread_barrier_wait(&all_started);
	linger();
	void *volatile block = malloc(50000);
	free(block);
}

static void arena(char **args)
{
	(void)args;
	static char input[256];
	mallopt(M_ARENA_MAX, 1);
	setvbuf(stdin, input, _IOFBF, sizeof(input));
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
	setbuf(stderr, NULL);
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	MUST(pthread_barrier_init(&all_started, NULL, 3));
	spawn("bystander", allocate_later, NULL);
	spawn("waiter", allocate_some, NULL);
	spawn("holder", print_statistics, NULL);
}

/* A reader reads again, behind a writer that queued meanwhile. */

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

FRAME static void look_up(void)
{
	pthread_rwlock_rdlock(&table_lock);
	never = 0;
	pthread_rwlock_unlock(&table_lock);
}

FRAME static void update(void *arg)
{
	(void)arg;
	pthread_rwlock_wrlock(&table_lock);
	pthread_rwlock_unlock(&table_lock);
}

FRAME static void await_writer(void *arg)
{
	(void)arg;
	while (pthread_rwlock_tryrdlock(&table_lock) == 0) {
		pthread_rwlock_unlock(&table_lock);
		sched_yield();
	}
}

FRAME static void iterate(void *arg)
{
	pthread_rwlock_rdlock(&table_lock);
	spawn("writer", update, NULL);
	await_writer(arg);
	look_up();
	pthread_rwlock_unlock(&table_lock);
}

static void read_twice(char **args)
{
	(void)args;
	report_lock("table_lock", &table_lock);
	spawn("reader", iterate, NULL);
}

/* The reader never lets go, so its waiter is the only thread with a release ahead. */

FRAME static void write_once(void *arg)
{
	pthread_rwlock_wrlock(arg);
	pthread_rwlock_unlock(arg);
	linger();
}

static void reader_stays(char **args)
{
	(void)args;
	static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
	MUST(pthread_rwlock_rdlock(&lock));
	spawn("writer", write_once, &lock);
}

/* Two spin locks taken in opposite orders; then a spin lock and a mutex. */

FRAME static void take_both(void *arg)
{
	long first = (long)arg;
	flag_lock(&flags[first]);
	pthread_barrier_wait(&both_hold);
	flag_lock(&flags[!first]);
	flag_unlock(&flags[!first]);
	flag_unlock(&flags[first]);
}

static void spin_cycle(char **args)
{
	(void)args;
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	spawn_busy("left", take_both, (void *)0);
	spawn_busy("right", take_both, (void *)1);
}

FRAME static void spin_then_mutex(void *arg)
{
	(void)arg;
	pthread_spin_lock(&spin_lock);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	pthread_spin_unlock(&spin_lock);
}

FRAME static void mutex_then_spin(void *arg)
{
	(void)arg;
	pthread_mutex_lock(&mutex);
	pthread_barrier_wait(&both_hold);
	pthread_spin_lock(&spin_lock);
	pthread_spin_unlock(&spin_lock);
	pthread_mutex_unlock(&mutex);
}

static void mixed_cycle(char **args)
{
	(void)args;
	MUST(pthread_spin_init(&spin_lock, 0));
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	spawn("left", spin_then_mutex, NULL);
	spawn_busy("right", mutex_then_spin, NULL);
}

/* The same cycle, but one side gives up in the end. */

FRAME static void take_both_or_give_up(void *arg)
{
	(void)arg;
	flag_lock(&flags[1]);
	pthread_barrier_wait(&both_hold);
	time_t deadline = time(NULL) + 3600;
	bool taken;
	while (!(taken = !atomic_exchange(&flags[0], 1)) && time(NULL) < deadline)
		sched_yield();
	if (taken)
		flag_unlock(&flags[0]);
	flag_unlock(&flags[1]);
}

static void bounded_cycle(char **args)
{
	(void)args;
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	spawn_busy("left", take_both, (void *)0);
	spawn_busy("right", take_both_or_give_up, NULL);
}

/* A real-time thread spins on the CPU that the lock's holder needs. */

static void confine(int priority)
{
	cpu_set_t allowed, one;
	MUST(sched_getaffinity(0, sizeof(allowed), &allowed));
	CPU_ZERO(&one);
	for (int cpu = CPU_SETSIZE - 1; cpu >= 0 && !CPU_COUNT(&one); cpu--)
		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &one);
	MUST(sched_setaffinity(0, sizeof(one), &one));
	if (CPU_COUNT(&allowed) < 2 ||
	    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){priority})) {
		say("skip this needs two CPUs and the right to use SCHED_FIFO");
		_exit(0);
	}
}

FRAME static void work_at_low_priority(void *arg)
{
	(void)arg;
	pthread_spin_lock(&spin_lock);
	pthread_barrier_wait(&both_hold);
	confine(1);
	atomic_store(&flags[0], 1);
	while (!never)
		;
	pthread_spin_unlock(&spin_lock);
}

FRAME static void spin_at_high_priority(void *arg)
{
	(void)arg;
	pthread_barrier_wait(&both_hold);
	confine(2);
	while (!atomic_load(&flags[0]))
		usleep(1000);
	atomic_store(&flags[1], 1);
	pthread_spin_lock(&spin_lock);
	pthread_spin_unlock(&spin_lock);
}

static void inversion(char **args)
{
	(void)args;
	MUST(pthread_spin_init(&spin_lock, 0));
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	spawn_busy("low", work_at_low_priority, NULL);
	spawn_busy("high", spin_at_high_priority, NULL);
	while (!atomic_load(&flags[1]))
		usleep(1000);
}

/* Correct and busy: every kind of lock above, always in one order. */

FRAME static void keep_order(void *arg)
{
	for (unsigned turn = (unsigned)(long)arg; !never; turn++) {
		/* Kept, since 32-bit code would divide again with a mul, which is not followed. */
		unsigned outer = turn % 3;
		if (outer)
			flag_lock(&flags[0]);
		pthread_mutex_lock(&mutex);
		if (turn % 4)
			pthread_rwlock_rdlock(&table_lock);
		else
			pthread_rwlock_wrlock(&table_lock);
		pthread_mutex_unlock(&mutex);
		flag_lock(&flags[1]);
		for (volatile int work = 0; work < 2000; work++)
			;
		flag_unlock(&flags[1]);
		pthread_rwlock_unlock(&table_lock);
		if (outer)
			flag_unlock(&flags[0]);
	}
}

static void orderly(char **args)
{
	(void)args;
	for (long i = 0; i < 4; i++)
		spawn_busy("worker", keep_order, (void *)i);
}

FRAME static void take_flag_again(void)
{
	flag_lock(&flags[0]);
	linger();
	flag_unlock(&flags[0]);
}

FRAME static void take_flag_twice(void *unused)
{
	(void)unused;
	flag_lock(&flags[0]);
	take_flag_again();
	flag_unlock(&flags[0]);
}

static void spin_twice(char **args)
{
	spawn_busy("spinner", take_flag_twice, args);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"signal-in-localtime", signal_in_localtime},
		{"arena", arena},
		{"read-twice", read_twice},
		{"reader-stays", reader_stays},
		{"spin-twice", spin_twice},
		{"spin-cycle", spin_cycle},
		{"mixed-cycle", mixed_cycle},
		{"bounded-cycle", bounded_cycle},
		{"inversion", inversion},
		{"orderly", orderly},
	};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
