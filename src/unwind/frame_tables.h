// Finds a module's unwind entries with libdw, which reads those of every CPU.
#pragma once

#include <elfutils/libdw.h>

#include "code/code.h"

struct frame_tables {
	VEC(struct module_tables *) modules;
};

void frame_tables_clear(struct frame_tables *tables);

// The entry for address, which the caller frees; or NULL. With from_memory the search starts in
// the target's memory, which also has the vDSO and deleted files. The module's file adds
// .debug_frame, and programs with no search table.
Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct code *code, uint64_t address,
			       bool from_memory);
