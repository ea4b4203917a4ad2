// /proc gives no callee-saved registers, and in optimised code that is where the pointer to a
// lock's object is kept. But the code that computed the lock call's argument tells how those
// registers differ from the lock's address, which we know.
#pragma once

#include "process/state.h"

// Adds to the registers of a frame, if it is the one that called libc for this wait.
void registers_from_lock(struct code *code, const struct wait *wait, struct registers *registers);
