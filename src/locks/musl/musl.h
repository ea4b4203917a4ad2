// musl's waits. Its inner functions have no names, and in a stripped static program nothing has,
// so they are told apart by the futex call, the shape of the code that makes it, and memory.
// Offsets are those of musl 1.2 on 64-bit CPUs.
#pragma once

#include "locks/posix.h"

static const uint32_t MUSL_WAITERS = 0x80000000; // in a lock word: someone may be asleep

struct musl_site {
	const struct site *site;
	// Sleeps in __timedwait_cp, as mutexes, rwlocks, condvars, semaphores and joins do. The
	// others make the system call in a loop of their own.
	bool in_timedwait;
	unsigned frame; // that function's
};

bool musl_mutex_wait(const struct musl_site *at, struct wait *ret);
bool musl_rwlock_wait(const struct musl_site *at, struct wait *ret);
bool musl_semaphore_wait(const struct musl_site *at, struct wait *ret);
bool musl_condvar_wait(const struct musl_site *at, struct wait *ret);
bool musl_join_wait(const struct musl_site *at, struct wait *ret);
bool musl_barrier_wait(const struct musl_site *at, struct wait *ret);
bool musl_once_wait(const struct musl_site *at, struct wait *ret);
bool musl_stdio_wait(const struct musl_site *at, struct wait *ret);
bool musl_internal_wait(const struct musl_site *at, struct wait *ret);

struct musl_mutex {
	uint32_t type, word, waiters, unused[2], count;
	uint64_t robust_list[2];
};

bool musl_read_mutex(struct process_state *process, uint64_t address, struct musl_mutex *ret);
void musl_wait_for_mutex(struct wait *wait, uint64_t address);

// What a frame has in its registers and its part of the stack, in that order.
enum { MAX_FRAME_VALUES = 64 };
struct frame_values {
	uint64_t at[MAX_FRAME_VALUES];
	size_t count, in_registers;
};

struct frame_values musl_frame_values(const struct task *task, unsigned frame);
