// A finding in plain words.
#pragma once

#include "model/snapshot.h"

// Sets the finding's summary and, for a stall, its root.
void summarise(struct snapshot *snapshot, struct finding *finding);

// Of a lock's holders, the one that says most about why it is not released; NULL if it has none.
const struct holder *telling_holder(const struct lock *lock);
