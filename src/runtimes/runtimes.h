// Asks the runtimes. Their waits come through the family runtime_waits.
#pragma once

#include "process/state.h"

// Whether any runtime in the process has that trait. Cached until its modules change.
bool runtime_moves_between_threads(struct process_state *process);
