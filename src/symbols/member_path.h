#pragma once

#include <stdint.h>

#include "binary/die.h"
#include "model/lock_kind.h"

// Names the lock of size bytes that lies offset bytes into variable: "accounts[3].lock".
// Interned; NULL when the variable has no name.
const char *member_path(Dwarf_Die *variable, uint64_t offset, uint64_t size);

struct member {
	const char *name; // "Account::mu", interned; NULL unless a lock in a class begins there
	const struct lock_kind *kind; // of a known lock type that begins there, or NULL
	bool in_wrapper;	      // the class in name is little more than the lock
	bool in_integers;
};

// What lies offset bytes into an object of this type.
struct member member_at(Dwarf_Die *type, uint64_t offset, uint64_t size);
