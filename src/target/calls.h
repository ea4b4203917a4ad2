// The parts of a system call that are in the target's memory rather than its registers.
#pragma once

#include "arch/arch.h"
#include "target/target.h"

// Reads the arguments of a call that takes them from memory.
void target_settle_call(struct target *target, struct syscall_state *call);
// The same for a thread in a stop or a core, whose call may first have to be found in its code.
void target_settle_stop(struct target *target, struct stopped_state *state);
