// Two locks that never change hands, so that every sample of a recording is the same.
#include "target.h"

pthread_mutex_t busy_lock = PTHREAD_MUTEX_INITIALIZER, quiet_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t taken;

FRAME static void hold_busy(void *unused)
{
	(void)unused;
	MUST(pthread_mutex_lock(&busy_lock));
	MUST(sem_post(&taken));
	AT("hold_busy", sleep(3600));
}

FRAME static void hold_quiet(void *unused)
{
	(void)unused;
	MUST(pthread_mutex_lock(&quiet_lock));
	MUST(sem_post(&taken));
	sleep_forever();
}

FRAME static void want(void *lock)
{
	MUST(pthread_mutex_lock(lock));
}

// The argument, if any, names the thread that holds busy_lock.
static void queues(char **args)
{
	MUST(sem_init(&taken, 0, 0));
	spawn(args[0] ? args[0] : "hog", hold_busy, NULL);
	spawn("keeper", hold_quiet, NULL);
	MUST(sem_wait(&taken) || sem_wait(&taken));
	spawn("client-1", want, &busy_lock);
	spawn("client-2", want, &busy_lock);
	spawn("client-3", want, &busy_lock);
	spawn("auditor", want, &quiet_lock);
}

static void calm(char **args)
{
	(void)args;
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"queues", queues}, {"calm", calm}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
