// Which of glibc's functions a thread is in. A stripped libc names only the public ones.
#pragma once

#include "locks/family.h"

// Whether address is in libc, the loader, or a library that was later merged into libc.
bool glibc_contains(const struct process_state *process, uint64_t address);

// Whether glibc's own code made the futex call, rather than a caller of syscall().
bool site_waits_in_glibc(const struct site *site);
// Whether that call is the one that glibc's small internal locks make.
bool site_waits_like_small_lock(const struct site *site);

// Whether no name can tell which of glibc's calls the thread is in: the program has glibc linked in
// and is stripped, or the stack ends at its first frame.
bool site_is_nameless(const struct site *site);

// How many of the innermost frames are glibc's. In a static program, how many may be.
unsigned site_glibc_depth(const struct site *site);
// Whether that frame is in one of patterns, or was called as one.
bool site_frame_is(const struct site *site, unsigned frame, const char *patterns);
// The function by which the thread entered glibc, or NULL.
const char *site_glibc_call(const struct site *site);
