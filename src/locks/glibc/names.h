// Names for the locks that glibc takes on its own behalf, after what they guard.
#pragma once

#include "locks/family.h"

extern const char STDIO_LIST_LOCK[];

// Of the arena whose lock is at address, or NULL.
const char *glibc_arena_name(struct process_state *process, uint64_t address);
// Of an internal lock that the thread waits for; NULL when nothing tells what it guards.
const char *glibc_guard_name(const struct site *site, uint64_t address);
