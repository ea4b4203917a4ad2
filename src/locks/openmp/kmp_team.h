// LLVM's OpenMP runtime, which is also Intel's: its threads and teams.
#pragma once

#include "locks/openmp/openmp.h"

// The runtime's record of a thread, or 0.
uint64_t kmp_record_of(const struct task *task, uint64_t runtime);
// The thread with that global id, or NULL.
const struct task *kmp_task_of(struct process_state *process, uint64_t runtime, uint32_t gtid);
// The thread's innermost team, or 0 if it has none whose region is under way.
uint64_t kmp_active_team(struct process_state *process, uint64_t runtime, uint64_t record);
void kmp_inspect_barrier(const struct wait *wait, struct reading *ret);
