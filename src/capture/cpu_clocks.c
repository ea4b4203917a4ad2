// A thread's sched file gives the scheduler's clock when it last ran. That clock differs from one
// CPU to the next, so we read our own on the same CPU to place it.
#include "capture/cpu_clocks.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>

#include "base/clock.h"
#include "base/thread.h"
#include "os/proc.h"

// The clocks drift by the time spent in interrupts, or stolen by a hypervisor.
static const double REMEASURE_S = 30;
static const double VISIT_PATIENCE_S = 0.05;

struct cpu_clock {
	int cpu;
	double offset; // clock_now() minus this CPU's clock
	double measured_at;
};

struct cpu_clocks {
	struct cpu_clock of[CPU_SETSIZE];
};

struct cpu_clocks *cpu_clocks_create(void)
{
	return allocate(1, sizeof(struct cpu_clocks));
}

void cpu_clocks_destroy(struct cpu_clocks *clocks)
{
	free(clocks);
}

static void *visit_cpu(void *argument)
{
	struct cpu_clock *clock = argument;
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET((size_t)clock->cpu, &only);
	struct proc_sched ours;
	if (sched_setaffinity(0, sizeof(only), &only) != 0)
		return NULL;
	// Asking for our CPU time brings our own entry up to date.
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
	double now = clock_now();
	if (proc_read_sched(AT_FDCWD, gettid(), &ours) && sched_getcpu() == clock->cpu)
		clock->offset = now - (double)ours.last_ran_ns / 1e9;
	return NULL;
}

static void measure(struct cpu_clock *clock, int cpu)
{
	*clock = (struct cpu_clock){cpu, clock->measured_at > 0 ? clock->offset : NAN, clock_now()};
	pthread_t visitor;
	struct error *error = thread_start(visit_cpu, clock, &visitor);
	cpu_set_t ours;
	// A real-time thread may own that CPU; fetch the visitor back if it gets no turn.
	while (!error && !thread_join_within(visitor, VISIT_PATIENCE_S))
		if (sched_getaffinity(0, sizeof(ours), &ours) == 0) {
			if (CPU_COUNT(&ours) > 1)
				CPU_CLR((size_t)cpu, &ours);
			pthread_setaffinity_np(visitor, sizeof(ours), &ours);
		}
	error_destroy(error);
}

void cpu_clocks_visit(struct cpu_clocks *clocks, int cpu)
{
	struct cpu_clock *clock = &clocks->of[cpu];
	if (clock->measured_at == 0 || clock_now() - clock->measured_at > REMEASURE_S)
		measure(clock, cpu);
}

double cpu_clocks_convert(struct cpu_clocks *clocks, int cpu, uint64_t time_ns)
{
	if (cpu < 0 || cpu >= CPU_SETSIZE)
		return NAN;
	cpu_clocks_visit(clocks, cpu);
	return (double)time_ns / 1e9 + clocks->of[cpu].offset;
}
