// What the pthread objects of glibc and musl have in common, once their layouts have been read.
#pragma once

#include "locks/family.h"

#define MUTEX_LOCK_CALLS                                                     \
	"pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock* " \
	"pthread_mutex_clocklock* mtx_lock mtx_trylock mtx_timedlock*"
#define MUTEX_UNLOCK_CALLS "pthread_mutex_unlock mtx_unlock"
#define RWLOCK_LOCK_CALLS "pthread_rwlock_*rdlock pthread_rwlock_*wrlock pthread_rwlock_*lock64"
#define RWLOCK_UNLOCK_CALLS "pthread_rwlock_unlock"

struct mutex_attributes {
	bool recursive, errorcheck, adaptive, robust, inherits, protects, shared;
};

void reading_attributes(struct reading *reading, struct mutex_attributes mutex);
void reading_abandoned(struct reading *reading); // by a thread that has ended
void reading_arrivals(struct reading *reading, uint32_t arrived, uint32_t size); // at a barrier
// word is the one that the joiner sleeps on; inner_tid may be 0.
void reading_join(struct reading *reading, uint32_t word, uint32_t inner_tid);
// Of a once that is held: claims the thread that is_initialising, if there is just one.
void reading_initialiser(struct reading *reading, const struct wait *once,
			 bool (*is_initialising)(const struct task *task, const struct wait *once));
// Names a FILE by its descriptor. standard: it is the object stdin, stdout or stderr. Interned.
const char *stream_name(const struct task *task, uint32_t fd, bool standard);
