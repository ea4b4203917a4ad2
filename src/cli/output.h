// Where a command's result goes. An existing file is replaced only by a complete new one.
#pragma once

#include <stdio.h>

#include "base/error.h"

// Finds out early, and without changing anything, whether path is plainly unwritable.
struct error *output_check(const char *path);

// Calls fill with a stream for path, of which NULL and "-" mean standard output.
struct error *output_write(const char *path, void (*fill)(FILE *out, const void *context),
			   const void *context);

// Says why name cannot be written, from an errno value.
struct error *output_error(const char *name, int code);

// Flushes out, and reports any write to it that failed.
struct error *output_flush(FILE *out, const char *name);
