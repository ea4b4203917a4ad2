// Asks the runtimes. Their waits come through the family runtime_waits.
#pragma once

#include "process/state.h"

// Those in the process. Found again only when its modules change.
const runtime_list *runtimes_of(struct process_state *process);

bool runtime_moves_between_threads(struct process_state *process); // whether any has that trait

uint64_t runtimes_fatal_signals(struct process_state *process);		 // of them all
const struct found_runtime *scheduler_of(struct process_state *process); // or NULL

// As in struct runtime.
void runtimes_meet_sample(struct process_state *process, const struct sample *sample);
void runtimes_extend_trace(struct process_state *process, const struct sample *sample,
			   struct trace *trace);
void runtimes_name_thread(struct task *task);

// Fills in task->guest, from its trace.
void runtimes_read_thread(struct task *task);
