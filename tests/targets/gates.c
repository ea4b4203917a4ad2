/* Queues that grow and vanish on command, for watching a live view change. */
#include "target.h"

enum { GATE_COUNT = 40 };

static pthread_mutex_t gates[GATE_COUNT];
static pthread_mutex_t bell_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;

FRAME static void pass_gate(void *gate)
{
	pthread_mutex_lock(gate);
	pthread_mutex_unlock(gate);
}

FRAME static void await_bell(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&bell_lock);
	for (;;)
		pthread_cond_wait(&bell, &bell_lock);
}

/* "queue N" adds a waiter at gate N, and "open N" lets them all through. */
static void obey(const char *command)
{
	const char *number = strchr(command, ' ');
	MUST(!number);
	pthread_mutex_t *gate = &gates[(unsigned)number_arg(number, 0) % GATE_COUNT];
	if (command[0] == 'q')
		spawn("visitor", pass_gate, gate);
	else
		pthread_mutex_unlock(gate);
}

/* gates [QUEUES=0 [IDLERS=0 [NAME]]]: main, called NAME, holds every gate. */
int main(int argc, char **argv)
{
	target_init();
	for (int i = 0; i < GATE_COUNT; i++) {
		MUST(pthread_mutex_init(&gates[i], NULL));
		pthread_mutex_lock(&gates[i]);
	}
	for (int i = 0; argc > 1 && i < number_arg(argv[1], 0); i++)
		spawn("visitor", pass_gate, &gates[i % GATE_COUNT]);
	for (int i = 0; argc > 2 && i < number_arg(argv[2], 0); i++)
		spawn("idler", await_bell, NULL);
	if (argc > 3)
		prctl(PR_SET_NAME, argv[3]);
	serve(obey);
}
