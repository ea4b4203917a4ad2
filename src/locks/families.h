// Asks the lock families what a thread waits for, and what state that is in. Changes no task.
#pragma once

#include "locks/family.h"

// From its trace and its system call. A wait with no family may still have wants_registers.
struct wait recognise_wait(const struct task *task);
// Corrects a sleeper's wait, in each pass, once all the sleepers' waits are known.
void revisit_wait(const struct task *task, struct wait *wait);
// image is the first bytes of the object, or NULL. The caller frees the reading's claims.
struct reading inspect_wait(struct process_state *process, const struct wait *wait,
			    const uint8_t *image);
