#pragma once

#include "process/state.h"

// Whether a signal that comes by the clock may interrupt the thread's system call.
bool alarm_may_interrupt(const struct task *task);
