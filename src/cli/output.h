// Where a command's result goes. An existing file is replaced only by a complete new one.
#pragma once

#include <stdio.h>

#include "cli/destination.h"

enum file_kind { FILE_OTHER, FILE_SNAPSHOT, FILE_RECORDING, FILE_CORE };

struct output {
	const char *path; // NULL and "-" mean standard output
	enum file_kind kind;
	bool force;		   // it may replace a file of another kind
	const char *const *inputs; // which it never replaces; some may be NULL
	size_t input_count;
};

// As stat(), where "-" is standard input. False for NULL too.
bool identify_input(const char *path, struct stat *ret);

// Finds out early, and without changing anything, whether the output is plainly unwritable or
// would replace what it must not.
struct error *output_check(const struct output *output);
// The same, and says where it goes: to a standard stream or, if that is NULL, to the destination.
struct error *output_find(const struct output *output, FILE **ret_stream, struct destination *ret);
// False for a FIFO, a device or an inherited descriptor, which are written directly.
bool output_needs_new_file(const struct destination *destination);

struct content {
	void (*write)(FILE *out, const void *context); // need not check the stream
	const void *context;
};

struct error *output_write(const struct output *output, struct content content);

// As output_error(), for a failure to put a new file in place.
struct error *output_cannot_replace(const char *path, int code);

// Flushes out, and reports any write to it that failed.
struct error *output_flush(FILE *out, const char *name);
