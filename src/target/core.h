// A core file as a target. The code and constants that it leaves out come from the mapped files.
#pragma once

#include "target/core_binaries.h"
#include "target/core_file.h"

struct core_target {
	struct target target;
	struct core_file file;
	struct core_paths paths;
	int root_fd;
	VEC(struct core_region) regions; // one for each of the target's mappings
	VEC(char *) warnings;
};

struct error *core_target_open(const struct core_paths *paths, struct core_target **ret);
