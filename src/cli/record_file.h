// The file that a recording goes to. What was there is kept until there is something to record.
#pragma once

#include "base/new_file.h"
#include "cli/destination.h"
#include "cli/options.h"
#include "store/recording.h"

struct record_file {
	char *path;
	int fd; // to write to, once it is begun
	bool regular;
	struct destination destination;
	struct new_file new;
	struct new_file shorter; // with --keep, while it is being filled
	int old;		 // locked until it is replaced; or -1
};

// Fails unless every % in pattern is part of %p, %h or %%.
struct error *record_file_check_pattern(const char *pattern);

// Claims the file without changing it. Call record_file_close() whatever the result.
struct error *record_file_open(const struct options *options, pid_t pid, struct record_file *ret);
struct error *record_file_begin(struct record_file *file); // makes fd ready
struct error *record_file_keep(struct record_file *file);  // replaces what was there
// Call it after each sample. It drops what --keep finds too old, by way of a new file.
struct error *record_file_trim(struct record_file *file, struct recorder *recorder);
void record_file_close(struct record_file *file);
