// Holders in other processes.
#pragma once

#include "sampler/picture.h"

// Finds the thread that an id in shared memory means. False when we cannot tell.
bool identify_sharer(struct picture *picture, struct lock_entry *entry,
		     const struct mapping *mapping, pid_t inner_tid, struct holder *holder);

// Adds the threads of holder.pid, for what a process holds rather than a thread.
void add_holding_process(struct picture *picture, struct lock_entry *entry, struct holder holder);
