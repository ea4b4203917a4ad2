// Names for a finished snapshot, from debug files that were not at hand when it was taken.
#pragma once

#include "symbols/symbols.h"

// Fills in frames, locks and the sentences that mention them, and takes no name away. Waits up to
// fetch_patience_s() for debuginfod. Nobody else may be using the snapshot.
void name_snapshot_later(struct snapshot *snapshot, const struct symbol_options *options);
