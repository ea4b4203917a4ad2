// A thread in no known wait may be listening for input, which is idleness, or only seem to be.
#pragma once

#include "resolve/context.h"

bool task_is_listening(const struct task *task);
// Sets task->misgiving, once its wait has lasted.
void check_seeming_idleness(struct task *task);
