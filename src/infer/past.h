// A plain store of zero may release a lock, or only wipe an object. It is a release only if the
// thread can have taken a lock in the first place.
#pragma once

#include "process/state.h"

// Whether the functions from that frame outwards, or any that they call, have code that could
// take a lock with a word of that size. True also when there is too much to tell.
bool could_have_locked(const struct task *task, size_t frame, unsigned word_size);
