// How long a thread has been asleep, even if it fell asleep before we attached.
#pragma once

#include <sys/types.h>

struct cpu_clocks *cpu_clocks_create(void);
void cpu_clocks_destroy(struct cpu_clocks *clocks);

// When the thread last ran, on clock_now()'s scale; NAN if the kernel does not say. cpu is the
// one it last ran on.
double cpu_clocks_last_ran(struct cpu_clocks *clocks, int task_fd, pid_t tid, int cpu);
