// Snapshots built by hand, for tests of what renders and stores them.
#pragma once

#include <stdio.h>

#include "analysis/findings.h"

// Empty but for process 100, "bank".
struct snapshot *scene_create(void);
// A parked thread of the last process. The functions, innermost first and separated by spaces, lie
// under one frame of libc.
struct actor *scene_thread(struct snapshot *snapshot, const char *name, const char *functions);
struct lock *scene_lock(struct snapshot *snapshot, const struct lock_kind *kind, const char *name);
struct holder *scene_hold(struct lock *lock, struct actor *thread);
// Adds tellers that each hold one account and wait for the next, and their finding.
struct finding *scene_cycle(struct snapshot *snapshot, size_t length);

// Two processes, in which every field of the model has a value somewhere.
struct snapshot *scene_everything(void);

// What write() prints for the snapshot. The caller frees it.
char *scene_render(void (*write)(FILE *, const struct snapshot *), const struct snapshot *snapshot);
