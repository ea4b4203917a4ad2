#pragma once

#include "binary/debug_info.h"
#include "binary/symbol.h"
#include "model/stack.h"

// Fills in function, file, line and inlined for the frames at pc, an address of the ELF file,
// innermost first. Returns their number, at least 1. info may be NULL, and symbol, the one that
// covers pc, may be zeroed.
size_t source_frames(struct debug_info *info, uint64_t pc, struct elf_symbol symbol,
		     struct frame ret[MAX_INLINE_DEPTH]);

// The block or inlined call directly inside scope that covers pc.
bool find_inner_scope(Dwarf_Die *scope, uint64_t pc, Dwarf_Die *ret);
