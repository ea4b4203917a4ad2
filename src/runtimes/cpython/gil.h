// CPython's global interpreter lock. These are as in struct runtime.
#pragma once

#include "runtimes/cpython/python.h"

bool gil_explain_wait(const struct python *python, const struct site *site, unsigned frame,
		      struct wait *wait);
bool gil_recognise_awake(const struct python *python, const struct site *site, unsigned frame,
			 struct wait *ret);
void gil_list_holders(const struct python *python, const struct wait *wait, const uint8_t *image,
		      struct reading *ret);
