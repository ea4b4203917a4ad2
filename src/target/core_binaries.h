// Finds the program and the libraries that a core's process had loaded.
#pragma once

#include "target/target.h"

// The strings must outlive the target.
struct core_paths {
	const char *core;
	const char *exe;     // the program, if not at the path that the core records; or NULL
	const char *sysroot; // a copy of the process's root directory, or NULL
};

struct core_binary {
	struct target *core;
	const struct mapping *first; // the one that holds its ELF header
	const struct module
		*module; // NULL if the core has no header to check it by; it may be data
};

// Opens the file, if it is the one that was loaded. Otherwise returns -1, and may set *warning to
// text that the caller frees. root_fd is open on the sysroot.
int core_open_binary(const struct core_binary *wanted, const struct core_paths *paths, int root_fd,
		     char **warning);
