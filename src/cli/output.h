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

struct content {
	struct error *(*write)(FILE *out, const void *context); // need not check the stream
	const void *context;
};

// Writes content to path, of which NULL and "-" mean standard output.
struct error *output_write(const char *path, struct content content);
// Makes a file that only its owner can read. It appears whole and synced, and replaces none.
struct error *output_create(const char *path, struct content content);

// Says why name cannot be written, from an errno value.
struct error *output_error(const char *name, int code);

// Flushes out, and reports any write to it that failed.
struct error *output_flush(FILE *out, const char *name);
