// What a module takes from others: its GOT slots, the PLT stubs that jump through them, and the
// variables that the loader copies into it. Addresses are those of the ELF file.
#pragma once

#include "binary/elf_file.h"
#include "binary/ranges.h"
#include "binary/symbol.h"

struct imports {
	const struct elf_file *file;
	struct ranges slots, copies; // each value points to a name in the file
	GElf_Shdr stub_sections[3];
	bool loaded;
};

void imports_init(struct imports *imports, const struct elf_file *file); // accepts NULL
void imports_deinit(struct imports *imports);

const char *imports_slot(struct imports *imports, uint64_t slot);
bool imports_include(struct imports *imports, const char *name);
bool imports_stub(struct imports *imports, uint64_t address, struct elf_symbol *ret);
bool imports_is_copy(struct imports *imports, uint64_t address);
