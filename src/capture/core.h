// The source for a core file, in which every thread is held for ever, with all its registers.
#pragma once

#include "capture/sample.h"
#include "target/core.h"

// With its id as the core lists it. Its stack keeps still, so it is read in place.
struct sample core_sample(struct core_target *core, const struct core_thread *thread, double time);
