#pragma once

#include "symbols/debug_info.h"

// Fills in function, file, line and inlined for the frames at pc, an address of the ELF file,
// innermost first. Returns their number, at least 1. Both info and symbol, the linker's name for
// the code at pc, may be NULL.
size_t source_frames(struct debug_info *info, uint64_t pc, const char *symbol,
		     struct frame ret[MAX_INLINE_DEPTH]);
