// Whether anything could still signal the events that a process's threads wait for.
#pragma once

#include "resolve/builder.h"

// Sets each actor's expects_result and enclosed, and each process's at_standstill.
void find_standstills(struct builder *builder);
