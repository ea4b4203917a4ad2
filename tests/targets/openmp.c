/* OpenMP scenes, for any runtime. Regions run on threads of their own, so main can serve. */
#include <omp.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "target.h"

static omp_lock_t locks[3];
static omp_nest_lock_t nest;
static atomic_int steps, announced;
static volatile bool forever = true;
static volatile long sink;
static long double wide;

#ifdef MANY_CPUS
/* libgomp spins for long only if it believes that each thread has a CPU. */
int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *set)
{
	(void)thread;
	memset(set, 0xff, size);
	return 0;
}
#endif

static void wait_for(atomic_int *count, int value)
{
	while (*count < value)
		usleep(1000);
}

/* The calling thread is about to settle. */
static void announce(const char *role)
{
	report_thread(role);
	announced++;
}

/* Returns as far as the compiler knows, so the code after it stays. */
FRAME static void linger(const char *role)
{
	announce(role);
	steps++;
	while (forever)
		pause();
}

FRAME static void with_lock(int index, void (*body)(const char *), const char *role)
{
	omp_set_lock(&locks[index]);
	body(role);
	omp_unset_lock(&locks[index]);
}

FRAME static void with_nest(void (*body)(const char *), const char *role)
{
	omp_set_nest_lock(&nest);
	body(role);
	omp_unset_nest_lock(&nest);
}

FRAME static void with_named(void (*body)(const char *), const char *role)
{
#pragma omp critical(update)
	body(role);
}

FRAME static void with_unnamed(void (*body)(const char *), const char *role)
{
#pragma omp critical
	body(role);
}

FRAME static void pass(const char *role)
{
	sink += role[0];
}

static void with_kind(const char *kind, void (*body)(const char *), const char *role)
{
	if (strcmp(kind, "lock") == 0)
		with_lock(1, body, role);
	else if (strcmp(kind, "nest") == 0)
		with_nest(body, role);
	else if (strcmp(kind, "named") == 0)
		with_named(body, role);
	else
		with_unnamed(body, role);
}

static void contend(void *kind)
{
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num() == 2) {
		wait_for(&steps, 1);
		with_kind(kind, linger, "holder");
	} else if (omp_get_thread_num() == 0) {
		with_kind(kind, pass, "");
		with_lock(2, linger, "neighbour");
	} else {
		wait_for(&steps, 2);
		announce("waiter");
		with_kind(kind, pass, "");
	}
}

FRAME static void take_first(const char *role)
{
	steps++;
	wait_for(&steps, 2);
	announce(role);
	with_lock(0, pass, role);
}

static const char *second_kind;

FRAME static void take_second(const char *role)
{
	steps++;
	wait_for(&steps, 2);
	announce(role);
	with_kind(second_kind, pass, role);
}

static void cycle(void *kind)
{
	second_kind = kind;
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num() == 0)
		with_lock(0, take_second, "member");
	else if (omp_get_thread_num() == 1)
		with_kind(kind, take_first, "member");
	else
		announce("done");
}

FRAME static void meet(const char *role)
{
	announce(role);
	steps++;
#pragma omp barrier
}

static void late(void *where)
{
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num() % 3 == 0)
		linger("late");
	else if (strcmp(where, "explicit") == 0)
		meet("early");
	else
		announce("early");
}

static void barrier_cycle(void *unused)
{
	(void)unused;
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num() == 1) {
		with_lock(1, meet, "member");
	} else if (omp_get_thread_num() == 2) {
		wait_for(&steps, 3);
		announce("member");
		with_lock(1, pass, "");
		meet("never");
	} else {
		meet("early");
	}
}

static void nested(void *unused)
{
	(void)unused;
	omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
	if (omp_get_thread_num() == 1) {
		announce("outer");
	} else {
#pragma omp parallel num_threads(3)
		if (omp_get_thread_num() == 1)
			linger("late");
		else
			meet(omp_get_thread_num() ? "inner" : "primary");
	}
}

static void task(void *unused)
{
	(void)unused;
#pragma omp parallel num_threads(4)
	{
		announce("member");
#pragma omp single
#pragma omp task
		linger("runner");
	}
}

static void taskwait(void *unused)
{
	(void)unused;
#pragma omp parallel num_threads(3)
	if (omp_get_thread_num() == 0) {
#pragma omp task
		linger("runner");
		wait_for(&steps, 1);
		announce("waiter");
#pragma omp taskwait
		pass("");
	} else {
		announce("member");
	}
}

static void ordered(void *unused)
{
	(void)unused;
#pragma omp parallel for ordered schedule(static, 1) num_threads(4)
	for (int i = 0; i < 4; i++) {
		if (i)
			announce("waiter");
#pragma omp ordered
		linger("first");
	}
}

static void idle(void *unused)
{
	(void)unused;
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num())
		announce("worker");
	linger("primary");
}

static void forked(void *unused)
{
	(void)unused;
#pragma omp parallel num_threads(4)
	announce("worker");
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
#pragma omp parallel num_threads(4)
		pass("");
		_exit(0);
	}
	say("thread child %d", child);
	steps++;
	waitpid(child, NULL, 0);
}

/* Correct, and holds a lock across a barrier that the others want right after it. */
static void busy(void *unused)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	(void)unused;
	announced = 4;
	omp_set_max_active_levels(2);
	for (int round = 0; forever; round++) {
#pragma omp parallel num_threads(4)
		{
			bool mine = omp_get_thread_num() == round % 4;
			if (mine) {
				pthread_mutex_lock(&mutex);
				omp_set_lock(&locks[0]);
			}
#pragma omp barrier
			if (!mine) {
				pthread_mutex_lock(&mutex);
				omp_set_lock(&locks[0]);
			}
			with_nest(pass, "");
			omp_unset_lock(&locks[0]);
			pthread_mutex_unlock(&mutex);
#pragma omp task
			with_named(pass, "");
#pragma omp atomic
			wide += 1;
#pragma omp parallel num_threads(2) if (mine && round % 8 == 0)
			with_unnamed(pass, "");
		}
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*body)(void *);
	} scenes[] = {
		{"contend", contend},
		{"cycle", cycle},
		{"late", late},
		{"nested", nested},
		{"task", task},
		{"taskwait", taskwait},
		{"ordered", ordered},
		{"idle", idle},
		{"forked", forked},
		{"busy", busy},
		{"barrier-cycle", barrier_cycle},
	};
	target_init();
	for (size_t i = 0; i < COUNT(locks); i++)
		omp_init_lock(&locks[i]);
	omp_init_nest_lock(&nest);
	report_lock("lock", &locks[1]);
	report_lock("nest", &nest);
	for (size_t i = 0; argc > 1 && i < COUNT(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		spawn("team", scenes[i].body, argv[2]);
		wait_for(&announced, scenes[i].body == task ? 5 : 4);
		wait_for(&steps, scenes[i].body == forked);
		serve(NULL);
	}
	return 2;
}
