// Gives libdw the DWARF of an ELF file.
//
// Left to itself, libdw inflates every debug section with zlib, and opens whatever path the file
// names as its dwz companion. So it is shown a made-up ELF file with only the sections we read.
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf_file.h"

struct dwarf_file {
	Dwarf *dwarf;
	Elf *elf;
	struct image unpacked;
	struct bytes info, addresses; // .debug_info and .debug_addr
};

// The file must outlive ret, and serve no other dwarf_file.
bool dwarf_file_init(struct dwarf_file *ret, const struct elf_file *file);
void dwarf_file_deinit(struct dwarf_file *dwarf); // accepts a zeroed one
