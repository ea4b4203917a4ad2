// Whether a sync.WaitGroup that is waited for may yet be counted down.
#pragma once

#include "runtimes/go/state.h"

// False when no goroutine is in a function that calls Done, on whichever group, unless it
// waits for one itself. Calls through a pointer are not seen, so that proves nothing.
bool any_goroutine_may_finish(struct go *go);
