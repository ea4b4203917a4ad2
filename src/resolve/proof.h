// Decides which waits a finding may rest on.
//
// Threads and locks are read at different moments, so following owners finds cycles that never
// existed. A wait counts only if a sample from before the first lock was read, and one from after
// the last, show that the thread never left it.
#pragma once

#include "resolve/builder.h"

// first and last are the moments between which the locks were read.
bool samples_prove_wait(const struct sample *before, const struct sample *after, uint64_t first,
			uint64_t last);

// Sets each actor's steady. It may ask for later samples, and must then be called again.
void prove_waits(struct builder *builder);
// After that: takes back what rested on a wait that has not been proved.
void withdraw_unproven(struct builder *builder, struct lock_entry *entry);
