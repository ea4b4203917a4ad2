/* Two teams of four, in which one thread and three threads never reach the region's end. */
#include <omp.h>

#include "target.h"

static sem_t arrived;

FRAME static void run_late(bool is_late)
{
	sem_post(&arrived);
	if (is_late)
		sleep(3600);
}

FRAME static void triangular(void *unused)
{
	(void)unused;
	say("line triangular %d", __LINE__ + 1);
#pragma omp parallel num_threads(4)
	{
		run_late(omp_get_thread_num() == 2);
		__asm__ volatile(""); /* so that it is no tail call */
	}
}

FRAME static void nearly_even(void *unused)
{
	(void)unused;
	say("line nearly_even %d", __LINE__ + 1);
#pragma omp parallel num_threads(4)
	{
		run_late(omp_get_thread_num() != 2);
		__asm__ volatile("");
	}
}

int main(void)
{
	target_init();
	MUST(sem_init(&arrived, 0, 0));
	spawn("first", triangular, NULL);
	spawn("second", nearly_even, NULL);
	for (int i = 0; i < 8; i++)
		MUST(sem_wait(&arrived));
	serve(NULL);
}
