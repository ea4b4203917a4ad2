// A reader may add itself to a lock's word, find a writer there, and take itself off again. Seen
// from that point onwards, the subtraction is just like a release. What leads to it differs.
#pragma once

#include "infer/explore.h"

// Whether a write to the word, which the explorer has just made, is such an undo.
bool undoes_failed_attempt(const struct explorer *explorer, const struct write *write);
