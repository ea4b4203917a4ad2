// Asks each thread whether its code shows that it holds a lock, and believes the answers only if
// they agree with the lock's own word. Both functions may ask for registers instead.
#pragma once

#include "resolve/builder.h"

// Adds the holders that the lock does not record, and marks the frames that hold it.
void infer_holders(struct builder *builder, struct lock_entry *entry);
void mark_wrappers(struct builder *builder, const struct lock_entry *entry); // of its waiters

// For the locks of each hang, adds any thread outside it whose code goes on to release one. True
// if there was such a thread, which makes the findings void.
bool infer_releasers(struct builder *builder);
