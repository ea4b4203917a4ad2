// Which thread a glibc control block stands for.
#pragma once

#include "locks/family.h"
#include "process/thread_block.h"

// The id of the live thread with this pthread_t, or 0.
pid_t glibc_thread_id(struct process_state *process, uint64_t block);

// Reads a lock of the kind that stdio uses: a word, a depth, and the owner's pthread_t.
static inline unsigned owned_lock_size(const struct process_state *process)
{
	return 2 * sizeof(uint32_t) + pointer_size(process);
}

lock_reader glibc_read_owned_lock;
