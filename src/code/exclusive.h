// Reads the few instructions from an exclusive load to its store as one atomic update.
//
// A compare-exchange that fails never reaches its store, so only this shows that it was tried. The
// instructions in between still run, on the value that the load gives them.
#pragma once

#include "arch/arch.h"

enum { MAX_EXCLUSIVE_RUN = 8 };

// Makes load stand for the whole update, if it begins one that we know.
void fuse_exclusive(struct insn *load, struct insn (*decode)(void *context, uint64_t address),
		    void *context);
