// Owns the terminal: takes it over, waits on it, and gives it back on every way out.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct screen_options {
	bool ascii, no_colour, no_mouse;
};

// Call from the main thread, before sampling starts in the background. From here until the program
// ends, a signal suspends or ends it only at a moment when no thread of the target is stopped.
struct error *screen_open(struct screen_options options);
// Has the handler of a signal that ends us call last(), once the terminal is given back. The caller
// may block such signals until screen_open(), which then lets them in.
void screen_before_ending(void (*last)(const void *context, int number), const void *context);
void screen_close(void);

// Sleeps until a key, a resize, a return from Ctrl-Z, or until fd is readable. Any of them calls
// for a redraw. False when the terminal has gone away.
bool screen_wait(int fd);
