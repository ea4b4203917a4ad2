// Finds the files that describe a module, and checks that they are the right ones.
#pragma once

#include "binary/binary.h"
#include "target/target.h"

struct file_search {
	struct target *target;
	VEC(const char *) debug_dirs; // interned
	bool saved;		      // as in struct symbol_options
};

// Adds those directories, and then the default ones.
void file_search_add_dirs(struct file_search *search, const char *const *dirs, size_t count);

// Any of these may be NULL. Strings are interned.
struct module_files {
	struct binary_files found;
	const char *awaited;  // the build-id of a file that we lack, and debuginfod may have
	const char *problem;  // why loaded is missing
	const char *mismatch; // the path of a debug file that belongs to another build
};

void module_files_init(struct module_files *files, const struct file_search *search,
		       const struct module *module);
void module_files_deinit(struct module_files *files);
bool module_files_are_outdated(const struct module_files *files); // the awaited file has arrived
