// From the id in a lock to the thread that it means, or the reason that there is none.
#pragma once

#include "resolve/builder.h"

// Adds the holder that a claim names, unless it cannot be trusted. The lock was read during the
// stop of witness, which may be NULL.
void add_claimed_holder(struct builder *builder, struct lock_entry *entry,
			const struct claim *claim, const struct task *witness);
