// Names for a finished snapshot, from debug files that were not at hand when it was taken.
#pragma once

#include "symbols/symbols.h"

// Keeps files open and remembers its answers, for a run of snapshots.
struct naming;
struct naming *naming_create(struct symbol_options options);
void naming_destroy(struct naming *naming); // accepts NULL

// Fills in frames and locks, and takes no name away; then makes the sentences again. Waits for
// debuginfod, up to its patience from the creation. Nobody else may be using the snapshot.
// context is a struct naming, so that this can be a recording's editor.
void naming_apply(void *context, struct snapshot *snapshot);

void name_snapshot_later(struct snapshot *snapshot, struct symbol_options options); // all three
