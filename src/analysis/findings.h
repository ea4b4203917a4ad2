// Finds what is wrong in a snapshot, from the snapshot alone.
#pragma once

#include "model/snapshot.h"

struct verdict {
	// There is a cycle with a member that moved while we read it: an artefact, most likely.
	bool unproven_cycle;
};

// Fills snapshot->findings. settle_s is how long something must have been seen to stand still
// before that counts; with 0, only what one look proves is reported.
struct verdict find_hangs(struct snapshot *snapshot, double settle_s);

// Whether lock and all its waiters have stood still for settle_s, with no thread kept from the
// CPU that could be about to change that.
bool lock_is_motionless(const struct snapshot *snapshot, const struct lock *lock, double settle_s);

// Replaces the findings of one exact moment at which every thread was asleep, with no wake-up on
// its way. That proves a standstill without watching.
void find_hangs_at_rest(struct snapshot *snapshot);
