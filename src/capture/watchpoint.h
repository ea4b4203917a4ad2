// Tells whether one thread has written to a word, by a debug register. That costs the thread one
// trap at most, and the kernel clears the register however we end.
#pragma once

#include "capture/threads.h"

// On as many of the first eight bytes as alignment allows. Returns a descriptor, or -1.
int watchpoint_open(const struct live_thread *thread, uint64_t address, size_t size);
bool watchpoint_has_fired(int fd); // accepts -1
