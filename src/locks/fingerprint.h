// Telling what a module was built from by its bytes, which stripping leaves.
#pragma once

#include "process/state.h"

enum segment { SEGMENT_CODE, SEGMENT_CONSTANTS, SEGMENT_DATA };

bool module_contains(struct target *target, const struct module *module, enum segment segment,
		     const void *bytes, size_t size);
bool process_uses_musl(struct process_state *process);
