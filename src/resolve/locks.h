// Reads each lock once, however many wait for it, and adds the holders that it records.
#pragma once

#include "resolve/builder.h"

void read_locks(struct builder *builder);
// Once its history is known: a lock that looks wrong is changing hands, or else invalid.
void settle_doubt(const struct builder *builder, struct lock_entry *entry);
