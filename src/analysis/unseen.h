// What keeps a snapshot from being clear: waits that we do not understand, or cannot follow.
#pragma once

#include "model/verdict.h"

// After the findings. A wait that is shorter than settle_s is ordinary. Returns how long it will
// take for the youngest of those that could come to matter to be that old; 0 if there is none.
double find_unseen(struct snapshot *snapshot, double settle_s);

// Whether each actor, by index, is one that the snapshot's unseen entries are about, or one like
// them. The caller frees it.
NEVER_NULL bool *mark_unseen_actors(const struct snapshot *snapshot);

// For a file from before verdicts, which holds less. Allocates nothing in the snapshot's arena.
void judge_unjudged(struct snapshot *snapshot);
