/* A team of four whose region's body is on no stack. With "barrier", two of them wait at one. */
#include <omp.h>

#include "target.h"

static sem_t arrived;
static bool has_barrier;

FRAME static void run_late(void)
{
	sem_post(&arrived);
	if (has_barrier)
		pause(); /* as if for input, which is work only because the others wait */
	sleep(3600);
	__asm__ volatile("");
}

FRAME static void meet(void)
{
	sem_post(&arrived);
	if (!has_barrier)
		sleep(3600);
#pragma omp barrier
	__asm__ volatile("");
}

FRAME static void solve(void *unused)
{
	(void)unused;
	say("line solve %d", __LINE__ + 1);
#pragma omp parallel num_threads(4)
	if (omp_get_thread_num() % 2)
		run_late();
	else
		meet();
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	target_init();
	has_barrier = argc > 1 && strcmp(argv[1], "barrier") == 0;
	MUST(sem_init(&arrived, 0, 0));
	spawn("team", solve, NULL);
	for (int i = 0; i < 4; i++)
		MUST(sem_wait(&arrived));
	serve(NULL);
}
