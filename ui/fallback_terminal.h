// A built-in description of an ANSI terminal, for systems with no terminfo entry for $TERM.
#pragma once

// Returns the name under which ncurses will find it, or NULL when $TERM names no terminal that it
// fits. It changes the environment, so no other thread may be reading that.
const char *fallback_terminal_offer(void);
void fallback_terminal_add_keys(void); // after newterm() with that name
