#include "capture/precedence.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

bool precedence_take(void)
{
	// Whoever started us with less priority than usual meant it.
	return sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, 0) <= 0 &&
	       sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
}

void precedence_give_up(void)
{
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
	prctl(PR_SET_TIMERSLACK, 1UL); // which that has reset
}
