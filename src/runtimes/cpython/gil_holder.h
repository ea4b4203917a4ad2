// From the thread state that has the GIL to its thread.
#pragma once

#include "runtimes/cpython/python.h"

// Claims the thread that runs the PyThreadState at state, or notes why that is unknown.
void gil_claim_thread(const struct python *python, const struct wait *gil, uint64_t state,
		      struct reading *ret);
