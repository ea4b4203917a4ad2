// Gives libdw the DWARF of an ELF file.
//
// Left to itself, libdw inflates every debug section with zlib, and opens whatever path the file
// names as its dwz companion. So it is shown a made-up ELF file with only the sections we read.
#pragma once

#include <elfutils/libdw.h>

#include "base/vec.h"
#include "binary/elf_file.h"

struct dwarf_file {
	Dwarf *dwarf;
	Elf *elf;
	struct image unpacked;
	VEC(struct deferred_section) deferred;
	struct bytes info, addresses, aranges; // .debug_info, .debug_addr and .debug_aranges
	const struct elf_file *file;
	struct section *sections;
};

enum dwarf_part { DWARF_NAMES, DWARF_FRAMES };

// The file must outlive ret.
bool dwarf_file_init(struct dwarf_file *ret, const struct elf_file *file, enum dwarf_part part);
// One unit of whole, which must outlive ret. To reach a unit, libdw spends a kilobyte on each one
// before it, and libc has thousands. False if the unit may refer to another.
bool dwarf_file_init_unit(struct dwarf_file *ret, const struct dwarf_file *whole,
			  struct bytes unit);
// Location lists are large and seldom needed, so packed ones read as empty until this is called.
void dwarf_file_need_locations(struct dwarf_file *dwarf);
void dwarf_file_deinit(struct dwarf_file *dwarf); // accepts a zeroed one
