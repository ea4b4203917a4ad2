// The functions of Go's runtime and of package sync that mean something to us, by name.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum go_part {
	PART_OTHER,
	PART_RUNTIME, // and none of those below

	PART_SEMACQUIRE,
	PART_NOTIFY_LIST,
	PART_RECEIVE,
	PART_SEND,
	PART_SELECT,
	PART_BLOCK,
	PART_PLAIN_RECEIVE, // these two are what the compiler calls, outside a select
	PART_PLAIN_SEND,

	PART_INJECTED, // a signal made the next frame call it
	PART_SYSTEM_STACK,
	PART_C_STACK,
	PART_CALL_C,

	PART_NO_RETURN,
	PART_KEEPS_REGISTERS,
	PART_DEFER_ON_STACK,
	PART_DEFER_ON_HEAP,
	PART_RUN_DEFERRED,

	// Methods of package sync:
	PART_LOCK_SLOW,
	PART_UNLOCK_SLOW,
	PART_LOCK,
	PART_UNLOCK,
	PART_WRITE_LOCK,
	PART_WRITE_UNLOCK,
	PART_READ_LOCK,
	PART_READ_UNLOCK,
	PART_WAIT_GROUP,
};

enum go_part go_part_of(const char *function);
// A bit for its package, if that is a standard one whose locks are its own business; otherwise 0.
uint32_t go_closed_package(const char *function);
bool go_is_library(const char *function); // and so not the program's own

static inline bool part_is_method(enum go_part part)
{
	return part >= PART_LOCK_SLOW;
}

static inline bool part_locks(enum go_part part)
{
	return part == PART_LOCK || part == PART_WRITE_LOCK || part == PART_READ_LOCK;
}

static inline bool part_unlocks(enum go_part part)
{
	return part == PART_UNLOCK || part == PART_WRITE_UNLOCK || part == PART_READ_UNLOCK;
}

// Where package sync has kept its fields since Go 1.0. A program need not contain these types.
enum {
	MUTEX_SEMAPHORE = 4,
	MUTEX_SIZE = 8,
	RWMUTEX_WRITER_SEMAPHORE = 8,
	RWMUTEX_READER_SEMAPHORE = 12,
	RWMUTEX_READERS = 16,
	RWMUTEX_DEPARTING = 20,
	RWMUTEX_SIZE = 24,
	WAIT_GROUP_COUNTER = 4,
	WAIT_GROUP_SEMAPHORE = 8,
	WAIT_GROUP_SIZE = 12,
	COND_NOTIFY_LIST = 16,
	COND_SIZE = 56,
};
