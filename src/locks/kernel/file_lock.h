#pragma once

#include "locks/kernel/kernel_wait.h"

// A wait's layout. With the last, the locks of the waiter's own process count too.
enum { FLOCK, POSIX, OFD, ANY_POSIX };

lock_reader read_file_lock;
