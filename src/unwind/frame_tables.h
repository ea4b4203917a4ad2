// Finds a module's unwind entries with libdw, which reads those of every CPU.
#pragma once

#include <elfutils/libdw.h>

#include "code/code.h"

// Copies from the target's memory, for modules whose file is gone or cannot be checked.
struct frame_tables {
	VEC(struct copied_table) copies;
};

void frame_tables_clear(struct frame_tables *tables);

// The entry for address, which the caller frees; or NULL. Only the module's file has .debug_frame,
// and serves a program with no search table. A NULL tables searches nothing else.
Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct code *code, uint64_t address);
