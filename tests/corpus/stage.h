/*
 * What every program of the corpus shares. `PROGRAM FAMILY SCENE...` sets up one lock for each
 * scene, and reports as target.h describes. A thread's role is PART/SCENE, where the part is
 * "holder", "waiter" or the name of a decoy. `PROGRAM FAMILY` lists the scenes.
 *
 * No C++ library is used here, so that the same scenes build against musl.
 */
#pragma once

#include "target.h"

#include <poll.h>
#include <sys/epoll.h>

#define INLINE inline __attribute__((always_inline))
#define APART __attribute__((noinline))

typedef void (*Body)(void *);

static sem_t arrivals;
static int expected_arrivals;
static int silent_pipe[2];
static volatile int stopping; /* never set, which the compiler cannot know */
static volatile unsigned long sink;

/* The calling thread is where its part wants it. */
APART static void arrive()
{
	sem_post(&arrivals);
}

static void await_arrivals()
{
	for (; expected_arrivals; expected_arrivals--)
		while (sem_wait(&arrivals))
			continue;
}

static void cast(const char *part, const char *scene, Body body, void *arg, bool busy = false)
{
	char *role;
	MUST(asprintf(&role, "%s/%s", part, scene) < 0);
	expected_arrivals++;
	launch_thread(role, body, arg, busy);
}

static void report_extent(const char *scene, const void *lock, size_t size)
{
	report_lock(scene, lock);
	say("lock %s/end %#lx", scene, (unsigned long)lock + size);
}

/* Blocks for good, in a way that could return anything. */
static INLINE long next_request()
{
	char request[16];
	arrive();
	return read(silent_pipe[0], request, sizeof(request));
}

APART static long fetch()
{
	long size = next_request();
	sink += size;
	return size;
}

APART static long descend(int depth)
{
	long result = depth ? descend(depth - 1) : fetch();
	sink += result;
	return result ^ depth;
}

APART static void note(long value)
{
	if (value == 12345)
		fprintf(stderr, "note %ld\n", value);
}

APART __attribute__((noreturn)) static void report_and_exit()
{
	fetch();
	_exit(1);
}

static INLINE unsigned long churn(unsigned long hash)
{
	while (!stopping)
		for (int i = 0; i < 1000; i++)
			hash = (hash ^ i) * 1099511628211UL + (hash >> 29);
	return hash;
}

/* Busy threads that wait for no lock. */
static void computes(void *)
{
	arrive();
	sink = churn(1);
}

static void polls_flag(void *)
{
	arrive();
	while (!stopping)
		sched_yield();
}

static void counts_atomically(void *)
{
	static unsigned long counter;
	arrive();
	while (!stopping) {
		unsigned long seen = __atomic_load_n(&counter, __ATOMIC_RELAXED);
		while (!__atomic_compare_exchange_n(&counter, &seen, seen * 3 + 1, true,
						    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
			continue;
	}
}

static void cast_bystander(unsigned choice)
{
	static const char *const names[] = {"computes", "polls-flag", "counts-atomically"};
	static const Body bodies[] = {computes, polls_flag, counts_atomically};
	choice %= COUNT(bodies);
	cast(names[choice], "all", bodies[choice], nullptr, true);
}

static int run_family(char **argv, const struct scenario *families, size_t count)
{
	MUST(sem_init(&arrivals, 0, 0));
	MUST(pipe(silent_pipe));
	return run_scenario(argv, families, count);
}
