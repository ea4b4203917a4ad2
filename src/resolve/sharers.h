// Holders in other processes.
#pragma once

#include "resolve/builder.h"

const char *read_thread_name(struct arena *arena, const struct host *host, pid_t tid); // or NULL

// Finds the thread that an id in shared memory means. False when we cannot tell.
bool identify_sharer(struct builder *builder, struct lock_entry *entry,
		     const struct mapping *mapping, pid_t inner_tid, struct holder *holder);

// Adds the threads of holder.pid, for what a process holds rather than a thread.
void add_holding_process(struct builder *builder, struct lock_entry *entry, struct holder holder);

// An event in shared memory is idleness only while some other process could signal it.
void weigh_shared_event(struct builder *builder, struct lock_entry *entry);

// Once its holders are in: keeps a lock of the kernel's out of proofs if they may not be all.
void weigh_kernel_wait(struct builder *builder, struct lock_entry *entry);
