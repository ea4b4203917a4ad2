// ZGC moves objects while the program runs, and mends a pointer only when that is next loaded. Some
// bits of the pointer, its colour, say whether it may be stale.
#pragma once

#include "runtimes/hotspot/jvm.h"

void zgc_open(struct jvm *jvm, bool asked_for_generations);

// It changes whenever pointers that were good may have become stale.
static inline uint64_t zgc_good_colour(const struct jvm *jvm)
{
	return jvm_word(jvm, jvm->zgc.good_colour_at, 0);
}

// Where the object is now. False if that is not known, as while it is yet to be copied.
bool zgc_follow(struct jvm *jvm, uint64_t pointer, uint64_t *ret);
