// Runtimes whose own waits lockwatch does not read, and launchers that do nothing but wait.
#pragma once

#include "model/verdict.h"
#include "process/state.h"

void add_unread_runtimes(struct process_state *process, struct snapshot *snapshot);
