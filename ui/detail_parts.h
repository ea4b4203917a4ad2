// What the pane says about a lock or a thread, in whichever view it was selected.
#pragma once

#include "ui/detail.h"

void detail_describe_lock(struct detail *detail, const struct snapshot *snapshot,
			  const struct lock *lock);
void detail_describe_thread(struct detail *detail, const struct snapshot *snapshot,
			    const struct thread *thread);
// Several threads that wait for one lock.
void detail_describe_waiters(struct detail *detail, const struct snapshot *snapshot,
			     struct thread *const *threads, size_t count);
