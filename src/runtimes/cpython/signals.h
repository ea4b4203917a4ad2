#pragma once

#include "runtimes/cpython/python.h"

// Python always catches SIGINT. Whether that still only raises KeyboardInterrupt.
bool has_default_interrupt_handler(struct python *python);
