// What the pane says about a lock or a thread, in whichever view it was selected.
#pragma once

#include "ui/detail.h"

void detail_describe_lock(struct detail *detail, const struct snapshot *snapshot,
			  const struct lock *lock);
void detail_describe_actor(struct detail *detail, const struct snapshot *snapshot,
			   const struct actor *actor);
// Several threads that wait for one lock.
void detail_describe_waiters(struct detail *detail, const struct snapshot *snapshot,
			     struct actor *const *actors, size_t count);
