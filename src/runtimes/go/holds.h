// Which locks a goroutine holds. None records an owner, so it is those that the goroutine goes on
// to release without taking them first, on every path or in a call that it has deferred. One that
// waits to send likewise "holds" the channels that it goes on to receive from.
#pragma once

#include "runtimes/go/state.h"

// Fills in the holds of as many as a pass has time for. The answer lasts while one stays parked.
void infer_goroutine_holds(struct go *go);
