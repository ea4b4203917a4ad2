/* Plain programs to record: profiled orders|compute|lulls|events|plugin SECONDS [LIBRARY] */
#include <dlfcn.h>
#include <sys/epoll.h>

#include "timed.h"

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static double end;

static void run_beside(void *(*other)(void *), void *(*own)(void *), void *argument)
{
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, other, argument));
	own(argument);
	MUST(pthread_join(thread, NULL));
}

FRAME static void *hog(void *lock)
{
	for (; now() < end; sleep_for(0.001)) {
		MUST(pthread_mutex_lock(lock));
		sleep_for(0.02);
		MUST(pthread_mutex_unlock(lock));
	}
	return NULL;
}

__attribute__((always_inline)) static inline void nest(pthread_mutex_t *outer,
						       pthread_mutex_t *inner)
{
	for (; now() < end; sleep_for(0.002)) {
		MUST(pthread_mutex_lock(outer));
		MUST(pthread_mutex_lock(inner));
		MUST(pthread_mutex_unlock(inner));
		MUST(pthread_mutex_unlock(outer));
	}
}

FRAME static void *post(void *inner)
{
	nest(&accounts, inner);
	return NULL;
}

FRAME static void *audit(void *inner)
{
	nest(&journal, inner);
	return NULL;
}

/* One hold for the whole run: two threads that take turns on one CPU hardly ever wait. */
FRAME static void *compute(void *lock)
{
	MUST(pthread_mutex_lock(lock));
	for (volatile unsigned sum = 1; now() < end;)
		for (unsigned i = 1; i < 300000; i++)
			sum = sum % i * 3 + sum / i + (sum >> 3) % 7;
	MUST(pthread_mutex_unlock(lock));
	return NULL;
}

FRAME static void *visit(void *lock)
{
	MUST(pthread_mutex_lock(lock));
	MUST(pthread_mutex_unlock(lock));
	return NULL;
}

/* Every hold has a waiter for its last tenth, which is several sampling periods. */
FRAME static void hold_through_lulls(pthread_mutex_t *lock)
{
	while (now() < end) {
		pthread_t visitor;
		MUST(pthread_mutex_lock(lock));
		sleep_for(0.36);
		MUST(pthread_create(&visitor, NULL, visit, lock));
		sleep_for(0.04);
		MUST(pthread_mutex_unlock(lock));
		MUST(pthread_join(visitor, NULL));
	}
}

/* Awake in epoll_wait for most of its time. */
FRAME static void poll_events(void)
{
	int epoll = epoll_create1(0);
	struct epoll_event event;
	while (now() < end)
		for (int i = 0; i < 100; i++)
			MUST(epoll_wait(epoll, &event, 1, 0));
}

int main(int argc, char **argv)
{
	MUST(argc < 3);
	target_init();
	double seconds = strtod(argv[2], NULL);
	end = now() + seconds;
	if (strcmp(argv[1], "orders") == 0) { /* one after the other, so it never deadlocks */
		run_beside(hog, post, &journal);
		end = now() + seconds;
		run_beside(hog, audit, &accounts);
	} else if (strcmp(argv[1], "compute") == 0) {
		run_beside(compute, compute, &accounts);
	} else if (strcmp(argv[1], "lulls") == 0) {
		hold_through_lulls(&accounts);
	} else if (strcmp(argv[1], "events") == 0) {
		poll_events();
	} else {
		sleep_for(seconds / 4);
		void *library = dlopen(argv[3], RTLD_NOW);
		MUST(!library);
		hog(dlsym(library, "plugin_lock"));
	}
	return 0;
}
