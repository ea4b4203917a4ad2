// Finds libc's record of a thread, its control block, whose address is the thread's pthread_t.
#pragma once

#include "code/functions.h"
#include "process/state.h"

enum { THREAD_BLOCK_SIZE = 2304 }; // at most

bool is_thread_block(struct target *target, uint64_t address);
// Each gives 0 when there is none.
uint64_t thread_block_find(struct target *target, uint64_t start, uint64_t end); // the first
uint64_t thread_block_around(struct target *target, uint64_t address);
uint64_t thread_block_of(struct process_state *process, uint64_t thread_pointer);
// From the bottom of the stack that glibc gave a thread, up to the record that has this address in
// it. Empty if there is none.
struct extent thread_block_stack(struct target *target, uint64_t address);
