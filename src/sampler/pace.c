#include "sampler/pace.h"

#include <math.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static const double TOLERATED_SHORTFALL = 0.05;

// The kernel's struct sched_attr, which glibc declares only from 2.41.
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
};

void pace_wake_promptly(void)
{
	// With slack, our timer would fire together with the target's, as its sleeps end.
	prctl(PR_SET_TIMERSLACK, 1UL);

	// On busy CPUs we would run when one of its threads blocks, and see too much blocking.
	// From Linux 6.12, a short time slice lets a waking thread in at once, with no privilege.
	enum { SLICE_NS = 500000 };
	struct scheduling ours = {0};
	if (syscall(SYS_sched_getattr, 0, &ours, sizeof(ours), 0) == 0 &&
	    ours.policy == SCHED_OTHER) {
		ours.runtime_ns = SLICE_NS;
		syscall(SYS_sched_setattr, 0, &ours, 0);
	}

	// Among dozens of runnable threads, an equal share of a CPU is too little for the rate.
	enum { NICE = -15 };
	if (ours.policy == SCHED_OTHER && ours.nice == 0)
		setpriority(PRIO_PROCESS, 0, NICE);
}

// Anywhere in a whole period, so that a target with that very period is seen in every phase.
static double draw_interval(struct pace *pace)
{
	return pace->period_s * (0.5 + erand48(pace->random));
}

void pace_init(struct pace *pace, double rate_hz, double start)
{
	*pace = (struct pace){.period_s = 1 / rate_hz, .start = start, .last = start};
	if (getrandom(pace->random, sizeof(pace->random), GRND_NONBLOCK) < 0)
		pace->random[1] = (unsigned short)getpid();
	pace->due = start + draw_interval(pace);
}

void pace_advance(struct pace *pace, double begun, double ended)
{
	pace->samples++;
	pace->longest_gap_s = fmax(pace->longest_gap_s, begun - pace->last);
	pace->last = begun;
	pace->due += draw_interval(pace);
	// Missed samples are not made up for: in a burst, each would see the wake of the last.
	if (pace->due < ended)
		pace->due = ended + draw_interval(pace) / 2;
}

double pace_rate_hz(const struct pace *pace)
{
	return pace->last > pace->start ? (double)pace->samples / (pace->last - pace->start) : 0;
}

double pace_shortfall(const struct pace *pace)
{
	double asked = (pace->last - pace->start) / pace->period_s;
	double missed = asked - (double)pace->samples;
	// The jitter's standard deviation is 0.29 * sqrt(asked).
	return missed > TOLERATED_SHORTFALL * asked + sqrt(asked) + 1 ? missed / asked : 0;
}
