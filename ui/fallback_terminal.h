// A built-in description of an ANSI terminal, for systems with no terminfo entry for $TERM.
#pragma once

#include <stdbool.h>

// Makes ncurses find the description, by way of $TERMINFO, until fallback_terminal_withdraw().
// False when $TERM names no terminal that it fits. Both change the environment, so no other thread
// may be reading that.
bool fallback_terminal_offer(void);
void fallback_terminal_withdraw(void);
