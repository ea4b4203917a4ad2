// LLVM's OpenMP runtime, which is also Intel's: its threads, teams and locks.
#pragma once

#include "locks/openmp/openmp.h"

// The runtime's record of a thread, or 0.
uint64_t kmp_record_of(const struct task *task, uint64_t runtime);
// The thread with that global id, or NULL.
const struct task *kmp_task_of(struct process_state *process, uint64_t runtime, uint32_t gtid);
// The thread's innermost team, or 0 if it has none whose region is under way.
uint64_t kmp_active_team(struct process_state *process, uint64_t runtime, uint64_t record);
void kmp_inspect_barrier(struct process_state *process, const struct wait *wait,
			 struct reading *ret);

// entry is the frame of the public function.
bool kmp_recognise_lock(const struct site *site, uint64_t runtime, enum omp_wait_type type,
			unsigned entry, struct wait *ret);
lock_reader kmp_inspect_lock;
