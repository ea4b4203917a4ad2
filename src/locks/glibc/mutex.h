// glibc's pthread_mutex_t, unchanged since 2.12. arch/libc.c has its fields' places on each CPU.
#pragma once

#include "locks/family.h"

struct mutex_image {
	uint32_t word;
	uint32_t count; // depth of a recursive mutex
	uint32_t owner;
	uint32_t users; // the holder, and any condvar waiters
	uint32_t kind;
	uint32_t spins;
	uint64_t robust_list[2];
};

enum {
	MUTEX_TYPE_MASK = 3,
	MUTEX_RECURSIVE = 1,
	MUTEX_ERRORCHECK = 2,
	MUTEX_ADAPTIVE = 3,
	MUTEX_ROBUST = 0x10,
	MUTEX_INHERIT = 0x20,
	MUTEX_PROTECT = 0x40,
	MUTEX_SHARED = 0x80,
	MUTEX_ELIDED = 0x100,
	MUTEX_NOT_ELIDED = 0x200,
};

#define MUTEX_CALLS                                                             \
	"pthread_mutex_lock pthread_mutex_timedlock* pthread_mutex_clocklock* " \
	"pthread_mutex_lock_full pthread_mutex_cond_lock* pthread_mutex_setprioceiling"

enum { MUTEX_NOT_RECOVERABLE = 0x7ffffffe, MUTEX_INCONSISTENT }; // as a robust mutex's owner
enum { MAX_MUTEX_BYTES = 48 };

static inline unsigned mutex_size(const struct process_state *process)
{
	return libc_layout(process)->mutex.size;
}

struct mutex_image mutex_from_bytes(const struct process_state *process, const uint8_t *bytes);
// False unless there is a well-formed mutex at address.
bool mutex_read(const struct process_state *process, uint64_t address, struct mutex_image *ret);

// Checks only what holds at every instant, so a busy mutex passes too.
bool mutex_is_well_formed(const struct mutex_image *mutex);
uint32_t mutex_owner(const struct mutex_image *mutex); // 0 when free, or changing hands

// Makes wait a wait for the mutex at address.
void wait_for_mutex(const struct process_state *process, struct wait *wait, uint64_t address);

// Whether the thread's futex call is one that a mutex makes, on a well-formed mutex.
bool site_waits_on_mutex(const struct site *site, struct mutex_image *ret);
