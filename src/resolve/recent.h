// The locks that were lately contended. Reading them while nobody waits shows who holds them.
#pragma once

#include "resolve/builder.h"

// Notes the locks that the snapshot's threads wait for, and adds the noted ones that are held.
void add_recent_locks(struct builder *builder);
// Lists them in process->at_instant, for a source to read.
void recent_plan_instant(struct resolver_process *process);
