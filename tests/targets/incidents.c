/* Programs that get stuck in ways that only watching shows. */
#include <semaphore.h>

#include "target.h"

static struct {
	char secret[32];
	pthread_mutex_t lock;
} vault = {.lock = PTHREAD_MUTEX_INITIALIZER};
static sem_t bell;
static pthread_spinlock_t spins[2];
static pthread_barrier_t both_hold_one;

FRAME static void visitor(void *arg)
{
	(void)arg;
	for (;;) {
		if (sem_wait(&bell) != 0)
			continue;
		pthread_mutex_lock(&vault.lock);
		pthread_mutex_unlock(&vault.lock);
		say("visited");
	}
}

static void obey(const char *command)
{
	if (strcmp(command, "hold") != 0) {
		pthread_mutex_unlock(&vault.lock);
		return;
	}
	pthread_mutex_lock(&vault.lock);
	sem_post(&bell);
}

/* on-demand [SECRET]: "hold" makes a thread wait for main, and any other line lets it in. */
static void on_demand(char **args)
{
	snprintf(vault.secret, sizeof(vault.secret), "%s", args[0] ?: "");
	spawn("visitor", visitor, NULL);
	serve(obey);
}

/* The holder never sleeps, so only a stop shows its stack. */
FRAME static void grind(char **args)
{
	(void)args;
	spawn("visitor", visitor, NULL);
	obey("hold");
	say("ready");
	for (volatile bool more = true; more;)
		;
}

FRAME static void spinner(void *second)
{
	pthread_spin_lock(&spins[second != NULL]);
	pthread_barrier_wait(&both_hold_one);
	pthread_spin_lock(&spins[second == NULL]);
	pthread_spin_unlock(&spins[0]);
	pthread_spin_unlock(&spins[1]);
}

static void spin_cycle(char **args)
{
	MUST(pthread_spin_init(&spins[0], 0) || pthread_spin_init(&spins[1], 0));
	MUST(pthread_barrier_init(&both_hold_one, NULL, 2));
	spawn_busy("spinner", spinner, NULL);
	spawn_busy("spinner", spinner, args);
}

FRAME static void work(void *arg)
{
	(void)arg;
	for (volatile bool more = true; more;)
		;
}

static void healthy(char **args)
{
	(void)args;
	spawn_busy("worker", work, NULL);
}

int main(int argc, char **argv)
{
	(void)argc;
	MUST(sem_init(&bell, 0, 0));
	static const struct scenario scenarios[] = {
		{"on-demand", on_demand},
		{"grind", grind},
		{"spin-cycle", spin_cycle},
		{"healthy", healthy},
	};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
