// Finds the program and the libraries that a core's process had loaded.
#pragma once

#include "target/core.h"
#include "target/elf_memory.h"

struct load_segments {
	GElf_Phdr at[MAX_SEGMENTS];
	size_t count;
};

// The PT_LOAD entries of the ELF image at that offset of a file. False if there is none.
bool read_load_segments(int fd, uint64_t offset, uint64_t size, struct load_segments *ret);

// Opens the file of the region that holds an ELF header, if it is the one that was loaded, and
// otherwise warns. Without a module, the core has no header to check it by, and it may be data.
void core_open_binary(struct core_target *core, struct core_region *first,
		      const struct module *module);
