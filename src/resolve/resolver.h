// Turns samples, memory and facts about the host into a snapshot. It touches no thread: what it
// lacks, it lists in resolver->needs for its caller to get.
#pragma once

#include "resolve/context.h"

void resolver_deinit(struct resolver *resolver); // once its processes are gone

// The process takes the target. The caller puts it in resolver->processes.
void resolver_process_init(struct resolver_process *process, struct resolver *resolver,
			   struct target *target, struct host *host,
			   const struct symbol_options *symbols);
void resolver_process_deinit(struct resolver_process *process);
struct sample_sink resolver_sink(struct resolver_process *process);

// Before the samples of a pass that began at now.
void resolver_begin_pass(struct resolver *resolver, double now);
// While its threads were held, nothing could make progress. So that time is no evidence.
void resolver_end_hold(struct resolver *resolver, double now);

// NULL until its needs have been served. A snapshot has its findings, and may come with needs too.
struct snapshot *resolve(struct resolver *resolver);
