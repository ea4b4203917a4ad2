// Reads a lock's bytes without a pause, to catch the hand-overs that fall between two passes.
#pragma once

#include "capture/threads.h"

// Takes each reading that differs from the last. True ends the polling.
typedef bool lock_change_visitor(void *context, const uint8_t *image);

struct poll_threads {
	const struct live_thread *waiter, *holder; // either may be NULL
	bool spins;				   // the waiter
	bool holder_is_free; // it waits for no lock, so a write to this one is a release
};

struct poll_outcome {
	uint64_t sleeps;  // how many times the waiter went to sleep meanwhile
	bool well_placed; // where a release would have shown
	// Of a free holder whose CPU we could not leave:
	bool holder_wrote;
	bool holder_unseen; // no watchpoint could tell
};

// first is as last read.
struct poll_outcome lock_poll(struct live_target *live, const struct lock_copy *first,
			      const struct poll_threads *threads, double seconds,
			      lock_change_visitor *visit, void *context);
