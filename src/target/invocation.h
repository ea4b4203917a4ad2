// How a running process was started.
#pragma once

#include "target/live.h"

// Its command line and its directory.
void live_target_read_command(struct live_target *live);
// Its place in an MPI job. Nothing else of its environment is kept.
void live_target_read_rank(struct live_target *live);
