// Finds the files that describe a module, and checks that they are the right ones.
#pragma once

#include "symbols/elf_file.h"
#include "symbols/symbols.h"

struct file_search {
	struct target *target;
	VEC(const char *) debug_dirs; // interned
	bool saved;
};

void file_search_init(struct file_search *search, struct target *target,
		      const struct symbol_options *options);
void file_search_deinit(struct file_search *search);

// Any of these may be NULL. Strings are interned.
struct module_files {
	struct elf_file *loaded; // what the target mapped
	struct elf_file *debug;	 // its separate debug file
	struct elf_file *mini;	 // its .gnu_debugdata
	const char *debug_path;
	const char *awaited;  // the build-id of a file that we lack, and debuginfod may have
	const char *problem;  // why loaded is missing
	const char *mismatch; // the path of a debug file that belongs to another build
};

void module_files_init(struct module_files *files, const struct file_search *search,
		       const struct module *module);
void module_files_deinit(struct module_files *files);
bool module_files_are_outdated(const struct module_files *files); // the awaited file has arrived

// The file into which dwz moved the DWARF that file, found at path, shares with others; or NULL.
struct elf_file *open_shared_debug_file(const struct file_search *search,
					const struct elf_file *file, const char *path);
