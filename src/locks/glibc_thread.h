// glibc's thread control block, whose address is the thread's pthread_t.
#pragma once

#include "locks/family.h"

bool glibc_is_thread_block(struct subject *subject, uint64_t address);
// The control block that address lies in, or 0.
uint64_t glibc_thread_block_around(struct subject *subject, uint64_t address);
// The id of the live thread with this pthread_t, or 0.
pid_t glibc_thread_id(struct subject *subject, uint64_t block);

// Reads a lock of the kind that stdio uses: a word, a depth, and the owner's pthread_t.
enum { OWNED_LOCK_SIZE = 16 };
void glibc_read_owned_lock(struct subject *subject, const uint8_t *image, struct reading *ret);
