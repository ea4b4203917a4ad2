// Tells the program's own code from the libraries and headers that do its locking and waiting.
#pragma once

#include "model/stack.h"

bool is_runtime_module(const char *name);
bool is_runtime_frame(const struct frame *frame);
