// How long a thread has been asleep, even if it fell asleep before we attached.
#pragma once

#include <stdint.h>

struct cpu_clocks *cpu_clocks_create(void);
void cpu_clocks_destroy(struct cpu_clocks *clocks);

// Reads that CPU's clock, unless that was done lately.
void cpu_clocks_visit(struct cpu_clocks *clocks, int cpu);

// From a time on that CPU's scheduler clock to clock_now()'s scale; NAN if we cannot run there.
double cpu_clocks_convert(struct cpu_clocks *clocks, int cpu, uint64_t time_ns);
