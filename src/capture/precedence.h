// Woken late for a profile's instant, we would run as a hold ends, when most threads wait.
#pragma once

#include <stdbool.h>

// Gives the calling thread real-time priority, if it may have that.
bool precedence_take(void);
void precedence_give_up(void);
