// Questions about one lock of a snapshot, and the chain of waits behind it.
#pragma once

#include "model/snapshot.h"

// Of a lock's holders, the one that says most about why it is not released; NULL if it has none.
const struct holder *telling_holder(const struct lock *lock);
// The actor that must act before lock's waiters can, if there is just one.
struct actor *sole_holder(const struct lock *lock);

bool actor_is_halted(const struct actor *actor); // stopped, traced or frozen, and not just briefly
bool waits_in_mpi(const struct actor *actor);
bool holders_are_halted(const struct lock *lock); // so that nobody can end the wait
bool lock_can_stall(const struct lock *lock);	  // a long wait for it is a stall

// Whether lock and all its waiters have stood still for settle_s.
bool lock_is_still(const struct lock *lock, double settle_s);
bool anyone_could_owe_a_wake_up(const struct snapshot *snapshot); // by being kept from the CPU
// The first without the second.
bool lock_is_motionless(const struct snapshot *snapshot, const struct lock *lock, double settle_s);
