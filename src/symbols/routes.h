// The ways from the variables in scope at one pc to objects that contain a lock.
#pragma once

#include "binary/expression.h"
#include "symbols/module_names.h"
#include "symbols/symbols.h"

enum { MAX_HOPS = 3, MAX_ROUTES = 64 };

struct route {
	Dwarf_Die variable, type; // type is that of the object at the end
	struct expression location;
	int entry_register; // in which a parameter arrived, or -1
	int hops;
	uint64_t offsets[MAX_HOPS]; // of the pointer to follow, in each object on the way
	bool vector;		    // the last pointer begins an array, and the next word ends it
};

struct routes {
	Dwarf_Die function;
	struct expression frame_base;
	size_t count;
	struct route at[MAX_ROUTES]; // the cache keeps only those in use
};

// NULL without DWARF. The result lasts until the next call.
const struct routes *routes_at(struct symbols *symbols, uint64_t address);

// What the call that returns to return_address passed to callee in a register. Sets *frame_base to
// the caller's.
struct expression call_argument(struct symbols *symbols, uint64_t return_address, Dwarf_Die *callee,
				int number, struct expression *frame_base);
