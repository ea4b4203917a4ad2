/* Many threads that compute, or one that does while many wait. */
#include "meter.h"

FRAME static void compute(void *unused)
{
	for (volatile long round = (long)unused;; round++)
		;
}

FRAME static void compute_below_a_large_frame(void *unused)
{
	char filler[200 << 10];
	__asm__ volatile("" : : "r"(filler) : "memory");
	compute(unused);
	__asm__ volatile("" : : "r"(filler) : "memory");
}

FRAME static void take(void *mutex)
{
	pthread_mutex_lock(mutex);
}

static void add_runner(const char *command)
{
	spawn_busy(command, compute, NULL);
}

/* runners COUNT. A line on stdin starts another, with that role. */
static void runners(char **args)
{
	for (int i = number_arg(args[0], 1); i > 0; i--)
		add_runner("runner");
	serve(add_runner);
}

static void deep(char **args)
{
	spawn_busy("runner", compute_below_a_large_frame, args);
}

FRAME static void hoard(void *args)
{
	static pthread_mutex_t mutexes[1000];
	for (int i = 0; i < number_arg(*(char **)args, 1) && i < (int)COUNT(mutexes); i++) {
		pthread_mutex_lock(&mutexes[i]);
		spawn("waiter", take, &mutexes[i]);
	}
	for (;; meter_work++)
		meter_now_ns();
}

/* hoarder COUNT: a thread holds a mutex for each of that many waiters, and counts its work. */
static void hoarder(char **args)
{
	spawn_busy("hoarder", hoard, args);
	while (!meter_work)
		sched_yield();
	serve(meter_report);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"runners", runners}, {"deep", deep}, {"hoarder", hoarder}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
