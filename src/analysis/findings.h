// Finds what is wrong in a snapshot, from the snapshot alone.
#pragma once

#include "analysis/waits.h"

#define FINDING_KIND(id) extern const struct finding_kind finding_##id;
#include "analysis/kinds.def"

extern const struct finding_kind *const finding_kinds[]; // worst first, and then NULL

// Fills snapshot->findings. settle_s is how long something must have been seen to stand still
// before that counts; with 0, only what one sample proves is reported. Returns whether there is a
// cycle with a member that moved while we read it: an artefact, most likely.
bool find_hangs(struct snapshot *snapshot, double settle_s);

// Whether there is a cycle with a member that has not been shown to stay in its wait.
bool has_unproven_cycle(const struct snapshot *snapshot);

// Replaces the findings of one exact moment at which every thread was asleep, with no wake-up on
// its way. That proves a standstill without watching.
void find_hangs_at_rest(struct snapshot *snapshot);

// Adds those that only the snapshots of several hosts show together.
void find_across_hosts(struct snapshot *snapshot);

// The kind that a file means, with its usual cause if we do not know that one; or NULL.
const struct finding_kind *finding_kind_stored(uint64_t number, const char *cause);

// Gives advice to each finding that has none.
void advise_findings(struct snapshot *snapshot);
// Makes the summaries again, as after a change of names. The snapshot may come from a file.
void summarise_findings(struct snapshot *snapshot);
