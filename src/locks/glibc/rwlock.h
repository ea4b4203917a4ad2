// glibc's pthread_rwlock_t. arch/libc.c has its fields' places on each CPU.
#pragma once

#include "locks/family.h"

enum rwlock_layout { RWLOCK_SINCE_2_25, RWLOCK_BEFORE_2_25 };
enum { MAX_RWLOCK_BYTES = 56 };

struct rwlock_image {
	uint32_t word;
	uint32_t writers; // before 2.25, the readers
	uint32_t phase_futex, writers_futex;
	uint64_t old_queues; // padding since 2.25
	uint32_t writer, shared, flags;
	bool stray_bits; // in what has always been padding, or serves only elision
};

static inline unsigned rwlock_size(const struct process_state *process)
{
	return libc_layout(process)->rwlock.size;
}

struct rwlock_image rwlock_from_bytes(const struct process_state *process, const uint8_t *bytes);
