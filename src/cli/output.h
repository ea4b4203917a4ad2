// Where a command's result goes. An existing file is replaced only by a complete new one.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

// Whether both name one file; "-" is standard input, and NULL is none.
bool same_file(const char *one, const char *other);

// Finds out early, and without changing anything, whether path is plainly unwritable or is one of
// the files being read.
struct error *output_check(const char *path, const char *const *inputs, size_t input_count);

// Calls fill with a stream for path, of which NULL and "-" mean standard output.
struct error *output_write(const char *path, void (*fill)(FILE *out, const void *context),
			   const void *context);

// Says why name cannot be written, from an errno value.
struct error *output_error(const char *name, int code);

// Flushes out, and reports any write to it that failed.
struct error *output_flush(FILE *out, const char *name);
