// Code between a lock's acquire() and its release(), which leaves no trace in the frame.
#pragma once

#include "runtimes/cpython/frames.h"

// Appends the objects that the frame's code has acquired, and on every path releases next.
void find_sections(struct python *python, const struct python_frame *frame, object_list *ret);
