// Gives a wait its meaning by the function that it is in. A new one is a row in known_waits.def.
#pragma once

#include "locks/family.h"

// wait is what the families made of it, and may have none.
void explain_known_wait(const struct site *site, struct wait *wait);
