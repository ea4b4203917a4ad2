// glibc's thread control block, whose address is the thread's pthread_t.
#pragma once

#include "locks/family.h"

bool glibc_is_thread_block(struct process_state *process, uint64_t address);
// The first control block that starts within these bytes, which are from address; or 0.
uint64_t glibc_find_thread_block(const struct process_state *process, const uint8_t *bytes,
				 size_t size, uint64_t address);
// The control block that goes with a thread pointer, or 0.
uint64_t glibc_thread_block_of(struct process_state *process, uint64_t thread_pointer);
// The control block that address lies in, or 0.
uint64_t glibc_thread_block_around(struct process_state *process, uint64_t address);
// The id of the live thread with this pthread_t, or 0.
pid_t glibc_thread_id(struct process_state *process, uint64_t block);

// Reads a lock of the kind that stdio uses: a word, a depth, and the owner's pthread_t.
static inline unsigned owned_lock_size(const struct process_state *process)
{
	return 2 * sizeof(uint32_t) + pointer_size(process);
}

lock_reader glibc_read_owned_lock;
