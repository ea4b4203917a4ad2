// Puts each task in the snapshot as a thread, and says what it is doing.
#pragma once

#include "resolve/builder.h"

void add_process(struct builder *builder, struct resolver_process *process);
void describe_waiters(struct builder *builder, const struct lock_entry *entry); // once it is named
// For a snapshot that is carried over: a waiter only grows older.
void refresh_thread(struct snapshot *snapshot, struct thread *thread, const struct task *task);
