// From the name of a static lock to its address, and from an address to its declared type.
#pragma once

#include "symbols/symbols.h"

struct declared {
	const struct lock_kind *kind; // of a known lock type that begins there, or NULL
	bool in_integers;	      // DWARF says that the memory holds plain ints
};

struct declared symbols_declared(struct symbols *symbols, uint64_t address);

typedef VEC(uint64_t) address_list;

// Adds every static variable that is called name, which may go on as in "accounts[3].lock" or
// "accounts+0x98". The error, for when there is none, suggests similar names.
struct error *symbols_look_up(struct symbols *symbols, struct target *target, const char *name,
			      address_list *ret);
