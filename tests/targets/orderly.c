/* Correct and very busy: 12 threads take pairs of 4 locks, always the lower first. */
#include <stdatomic.h>

#include "target.h"

enum { THREADS = 12, LOCKS = 4 };

static pthread_mutex_t mutexes[LOCKS];
static pthread_rwlock_t rwlocks[LOCKS];
static bool use_rwlocks;
static atomic_long rounds;

static void take(int lock, bool shared)
{
	if (!use_rwlocks)
		MUST(pthread_mutex_lock(&mutexes[lock]));
	else if (shared)
		MUST(pthread_rwlock_rdlock(&rwlocks[lock]));
	else
		MUST(pthread_rwlock_wrlock(&rwlocks[lock]));
}

static void release(int lock)
{
	MUST(use_rwlocks ? pthread_rwlock_unlock(&rwlocks[lock])
			 : pthread_mutex_unlock(&mutexes[lock]));
}

FRAME static void work(void *arg)
{
	(void)arg;
	for (unsigned seed = (unsigned)own_tid();; rounds++) {
		int first = rand_r(&seed) % (LOCKS - 1);
		int second = first + 1 + rand_r(&seed) % (LOCKS - 1 - first);
		take(first, rand_r(&seed) % 4 == 0);
		take(second, rand_r(&seed) % 4 == 0);
		for (volatile int spin = rand_r(&seed) % 2000; spin > 0; spin--)
			;
		/* Yielding with locks held keeps them contended, even on one CPU. */
		if (rand_r(&seed) % 16 == 0)
			sched_yield();
		release(second);
		release(first);
	}
}

static void report(const char *command)
{
	say("%s rounds=%ld", command, (long)rounds);
}

/* orderly mutex|pi|rwlock */
int main(int argc, char **argv)
{
	const char *kind = argc > 1 ? argv[1] : "mutex";
	pthread_mutexattr_t attr;
	target_init();
	MUST(pthread_mutexattr_init(&attr));
	if (strcmp(kind, "pi") == 0)
		MUST(pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT));
	use_rwlocks = strcmp(kind, "rwlock") == 0;
	for (int i = 0; i < LOCKS; i++) {
		MUST(pthread_mutex_init(&mutexes[i], &attr));
		MUST(pthread_rwlock_init(&rwlocks[i], NULL));
	}
	for (int i = 0; i < THREADS; i++)
		spawn_busy("worker", work, NULL);
	serve(report);
}
