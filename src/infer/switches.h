// A switch on a value that we do not know is followed into each of its cases.
#pragma once

#include "infer/junctions.h"

// branch follows compare. If the two guard a jump table, queues every case and returns true.
bool queue_switch_cases(struct junctions *junctions, struct way *way, const struct machine *machine,
			const struct insn *compare, const struct insn *branch);
