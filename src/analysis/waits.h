// Questions about one lock of a snapshot, and the chain of waits behind it.
#pragma once

#include "model/snapshot.h"

// Of a lock's holders, the one that says most about why it is not released; NULL if it has none.
const struct holder *telling_holder(const struct lock *lock);
// The actor that must act before lock's waiters can, if there is just one.
struct actor *sole_holder(const struct lock *lock);

// Whether lock and all its waiters have stood still for settle_s.
bool lock_is_still(const struct lock *lock, double settle_s);
bool anyone_could_owe_a_wake_up(const struct snapshot *snapshot); // by being kept from the CPU
// The first without the second.
bool lock_is_motionless(const struct snapshot *snapshot, const struct lock *lock, double settle_s);
