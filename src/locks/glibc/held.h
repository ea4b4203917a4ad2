// What a glibc mutex or rwlock looks like when no waiter tells us that it is one.
#pragma once

#include "locks/glibc/mutex.h"
#include "locks/glibc/rwlock.h"

enum likeness {
	LIKE_NOTHING,
	LIKE_HELD,   // a held lock, if something else says that it is a lock at all
	LIKE_OWNED,  // every field is as locking leaves it, and the owner is a live thread
	LIKE_ORPHAN, // a robust mutex, marked by the kernel when its owner died
};

enum likeness mutex_likeness(const struct process_state *process, const uint8_t *image);
enum likeness rwlock_likeness(const struct process_state *process, const uint8_t *image);

// "mutex" or "rwlock" for bytes that are known to start with a lock; NULL for neither.
const struct lock_kind *guess_lock_kind(const struct process_state *process, const uint8_t *image);

// A wait for the "mutex" or "rwlock" at address, whose layout is told from its image.
struct wait wait_for_image(const struct process_state *process, const struct lock_kind *kind,
			   uint64_t address, const uint8_t *image);
