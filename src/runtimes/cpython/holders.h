// Who holds what a thread in CPython waits for.
#pragma once

#include "runtimes/cpython/python.h"

void list_python_holders(struct python *python, const struct wait *wait, const uint8_t *image,
			 struct reading *ret);
