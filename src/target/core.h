// A core file as a target. The code and constants that it leaves out come from the mapped files.
#pragma once

#include "target/core_file.h"

// The strings must outlive the target.
struct core_paths {
	const char *core;
	const char *exe;     // the program, if not at the path that the core records; or NULL
	const char *sysroot; // a copy of the process's root directory, or NULL
};

// One for each of the target's mappings.
struct core_region {
	struct mapping mapping;
	uint64_t offset, dumped; // as in struct core_segment
	bool listed;		 // as a segment, so its permissions are known
	size_t first;		 // the index of the first region of the same file
	int fd;			 // in that first region: the file, once it is trusted; or -1
};

struct core_target {
	struct target target;
	struct core_file file;
	struct core_paths paths;
	int root_fd;
	VEC(struct core_region) regions;
	VEC(char *) warnings;
};

struct error *core_target_open(const struct core_paths *paths, struct core_target **ret);
