/* Threads that hold and wait for PAPI's locks. */
#include <papi.h>

#include "scenes.h"

static volatile bool finished;
static pthread_barrier_t both;

FRAME static void rest(void)
{
	arrive();
	while (!finished)
		pause();
}

FRAME static void hold(void *lock)
{
	PAPI_lock((int)(long)lock);
	rest();
	PAPI_unlock((int)(long)lock);
}

FRAME static void register_thread(void *unused)
{
	(void)unused;
	PAPI_register_thread();
}

FRAME static void cross(void *reversed)
{
	int first = reversed ? PAPI_USR2_LOCK : PAPI_USR1_LOCK;
	int second = reversed ? PAPI_USR1_LOCK : PAPI_USR2_LOCK;
	PAPI_lock(first);
	pthread_barrier_wait(&both);
	PAPI_lock(second);
	PAPI_unlock(second);
	PAPI_unlock(first);
}

/* A holder of each index given, and a waiter for the first. */
static void held(char **args)
{
	for (char **arg = args; *arg; arg++)
		spawn_and_await(arg == args ? "holder" : "neighbour", hold,
				(void *)(long)number_arg(*arg, 0));
	spawn_busy("waiter", hold, (void *)(long)number_arg(*args, 0));
}

/* The waiter is inside the library, which wants THREADS_LOCK. */
static void internal(char **args)
{
	(void)args;
	spawn_and_await("holder", hold, (void *)4);
	spawn_busy("waiter", register_thread, NULL);
}

static void cycle(char **args)
{
	(void)args;
	MUST(pthread_barrier_init(&both, NULL, 2));
	spawn_busy("member", cross, NULL);
	spawn_busy("member", cross, &both);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"held", held}, {"internal", internal}, {"cycle", cycle}};
	scenes_init();
	/* Without both of these, PAPI_lock does nothing. */
	MUST(PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT);
	MUST(PAPI_thread_init(pthread_self));
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
