// Reads a lock's bytes without a pause, to catch the hand-overs that fall between two passes.
#pragma once

#include "capture/threads.h"

// Takes each reading that differs from the last. True ends the polling.
typedef bool lock_change_visitor(void *context, const uint8_t *image);

// Returns how many times waiter, which may be NULL, went to sleep meanwhile. first is as last read.
uint64_t lock_poll(struct live_target *live, const struct lock_copy *first,
		   const struct live_thread *waiter, double seconds, lock_change_visitor *visit,
		   void *context);
