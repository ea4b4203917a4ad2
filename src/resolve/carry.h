// Most passes of a profile find the same threads asleep behind the same locks. Then the last
// snapshot is brought up to date, and none is built.
#pragma once

#include "resolve/builder.h"

// Keeps the finished snapshot, if each of its locks stays as it is while its waiters sleep on.
void carry_keep(const struct builder *builder);
// NULL unless those sleep on, nobody else waits, and nobody else still has the snapshot.
struct snapshot *carry_over(struct resolver *resolver);
void carry_forget(struct resolver *resolver);
