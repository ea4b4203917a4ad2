// Threads that are kept from running: by a signal, a tracer or a frozen cgroup, or in the kernel.
#pragma once

#include "resolve/builder.h"

// Says so in each of the process's actors, with the remedy.
void describe_halts(struct builder *builder, struct resolver_process *process);
