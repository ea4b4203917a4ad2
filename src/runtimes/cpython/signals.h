#pragma once

#include "runtimes/cpython/python.h"

// Python always catches SIGINT. Whether that only raises a KeyboardInterrupt that nothing expects.
bool interrupt_is_fatal(struct python *python);
