// A program or a library with its debug files, and all that is read from them. Each part is loaded
// when first needed, once for all the processes that came upon the very same files. Nothing read
// from a process's memory belongs here, and addresses are those of the ELF file.
#pragma once

#include "binary/debug_info.h"
#include "binary/imports.h"
#include "binary/symtab.h"

// Any of these may be NULL.
struct binary_files {
	struct elf_file *loaded; // what the process mapped
	struct elf_file *debug;	 // its separate debug file
	struct elf_file *shared; // where dwz moved the DWARF that it has in common with others
};

// The caller keeps the files open until it releases the binary.
NEVER_NULL struct binary *binary_open(struct binary_files files);
void binary_release(struct binary *binary);

NEVER_NULL struct symtab *binary_symtab(struct binary *binary);
NEVER_NULL struct imports *binary_imports(struct binary *binary);
struct debug_info *binary_debug_info(struct binary *binary); // or NULL
// The entry for address in .eh_frame or .debug_frame, which the caller frees; or NULL.
Dwarf_Frame *binary_unwind_entry(struct binary *binary, uint64_t address);
