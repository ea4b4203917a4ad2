// Carries a machine outwards through a thread's real frames.
#pragma once

#include "infer/machine.h"

// Tells apart the places in the code at which a thread can stand, by count frames from the first.
uint64_t place_in_code(const struct task *task, size_t first, size_t count);

// The frame that a signal interrupted, or 0. A handler leaves the locks as it found them.
size_t frame_past_handler(const struct task *task);

// A machine that is about to resume in that frame, knowing nothing of the frames within it.
void machine_start(struct machine *machine, struct world *world, size_t frame);

// Moves a machine that has just returned, or given up on the frames within, to that frame.
void machine_resume(struct machine *machine, size_t frame, bool returned);

// A machine that is about to make the call that the frame is in. It runs the few instructions
// before the call again, from the registers that the frame has now.
void machine_start_at_call(struct machine *machine, struct world *world, size_t frame);
