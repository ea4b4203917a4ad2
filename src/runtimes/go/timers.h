// Whether time alone will wake a goroutine.
#pragma once

#include "runtimes/go/state.h"

enum outside_cause read_timers(struct go *go);
