// If a thread entered a call that our stop made fail, has it run that call again. This is the
// only write we ever make. A real signal with a handler still gives its EINTR.
#pragma once

#include "arch/arch.h"
#include "target/live.h"

// The thread is in a ptrace stop, about to receive signal unless that is 0.
void restart_broken_call(struct live_target *live, pid_t tid, int signal,
			 const struct stopped_state *state);

// Whether that would work for the call that returns to pc. If not, its thread is best left alone.
bool call_can_be_restarted(struct target *target, uint64_t pc);

// Whether the stop ended a getrandom early. That too can simply be run again.
bool call_was_cut_short(const struct stopped_state *state);
