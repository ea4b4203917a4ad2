// Names a lock by a Python variable that leads to it, or else by where it is waited for.
#pragma once

#include "runtimes/cpython/python.h"

void name_python_lock(struct python *python, const struct wait *wait, struct reading *ret);
void names_forget(struct python *python, double unused_since);
