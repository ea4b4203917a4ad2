// Questions about DWARF types.
#pragma once

#include <stdint.h>

#include "binary/die.h"
#include "model/lock_kind.h"

enum { MAX_RANK = 16, MAX_TYPE_DEPTH = 64 };

struct dimension {
	int64_t first;
	uint64_t count; // 0 when unknown
};

bool is_alias(int tag);
bool is_record(int tag);
bool strip_aliases(Dwarf_Die *type); // stops at a lock type; false for void
uint64_t size_of(Dwarf_Die *start);  // 0 when unknown
size_t read_dimensions(Dwarf_Die *array, bool fortran, struct dimension ret[MAX_RANK]);
// False for what has no fixed place: a static member, a bit-field or a virtual base.
bool read_member(Dwarf_Die *member, uint64_t *offset, Dwarf_Die *type);

bool is_lock_type(Dwarf_Die *type);
const struct lock_kind *lock_type_kind(Dwarf_Die *type); // libc's mutex or rwlock, or other
