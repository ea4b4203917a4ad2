// A process of a snapshot as a target: its modules, no memory, and the files of this machine.
#pragma once

#include "model/snapshot.h"
#include "target/target.h"

// A snapshot does not say where a module ends, so each reaches to the next. A module has a
// build_id only if files can be found and checked by it.
struct target *saved_target_create(const struct process *process);
