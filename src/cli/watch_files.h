// The files of one dump. Each appears whole, is private, and never takes another's place.
#pragma once

#include "sampler/watchdog.h"

// In the order of writing, so that whoever sees the JSON has the others.
enum dump_part { PART_TEXT, PART_RECORDING, PART_JSON, PART_COUNT };

struct dump_files {
	char *paths[PART_COUNT]; // NULL for one that was not written
};

// Creates the directory if need be, and tries a write in it. The caller frees its absolute path.
struct error *dump_directory_prepare(const char *directory, char **ret);

// Saves the watchdog's latest snapshot, and its past. After an error, ret has the parts that were
// saved.
struct error *dump_files_write(const char *directory, pid_t pid, const struct watchdog *watchdog,
			       struct dump_files *ret);
void dump_files_deinit(struct dump_files *files);
