// A module's DWARF, indexed by address one compile unit at a time. Addresses are those of the ELF
// file.
#pragma once

#include "binary/die.h"
#include "binary/elf_file.h"

// NULL when the file has no usable DWARF. Either file may be NULL; both must outlive the result.
struct debug_info *debug_info_create(const struct elf_file *file, const struct elf_file *shared);
void debug_info_destroy(struct debug_info *info);	 // accepts NULL
void debug_info_need_locations(struct debug_info *info); // before reading a location list

// function is the address of the symbol that covers pc, or 0.
bool debug_info_unit(struct debug_info *info, uint64_t pc, uint64_t function, Dwarf_Die *ret);
bool debug_info_function(struct debug_info *info, Dwarf_Die *unit, uint64_t pc, Dwarf_Die *ret);
const char *debug_info_region(struct debug_info *info,
			      Dwarf_Die *region); // die_region_name, cached
// The static variable that begins at address.
bool debug_info_variable(struct debug_info *info, uint64_t address, Dwarf_Die *ret);
