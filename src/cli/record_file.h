// The file that a recording goes to. What was there is kept until there is something to record.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct record_file {
	char *path;
	int fd;
	bool regular;
	bool provisional; // we made it, and have not begun it
};

// Fails unless every % in pattern is part of %p, %h or %%.
struct error *record_file_check_pattern(const char *pattern);

// Claims the file without changing it. Call record_file_close() whatever the result.
struct error *record_file_open(const char *pattern, pid_t pid, struct record_file *ret);
struct error *record_file_begin(struct record_file *file); // empties it
void record_file_close(struct record_file *file);
