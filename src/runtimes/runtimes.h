// Asks the runtimes. Their waits come through the family runtime_waits.
#pragma once

#include "process/state.h"

// Those in the process. Found again only when its modules change.
const runtime_list *runtimes_of(struct process_state *process);

bool runtime_moves_between_threads(struct process_state *process); // whether any has that trait

uint64_t runtimes_fatal_signals(struct process_state *process); // of them all

// Fills in task->guest, from its trace.
void runtimes_read_thread(struct task *task);
