// Questions about one DWARF entry.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

enum { MAX_DIE_DEPTH = 128 };

// NOLINTBEGIN(bugprone-macro-parentheses)
#define die_each_child(child, parent)                                          \
	for (Dwarf_Die child, *more_ = die_first_child(parent, &child); more_; \
	     more_ = dwarf_siblingof(&child, &child) == 0 ? &child : NULL)
// NOLINTEND(bugprone-macro-parentheses)

static inline Dwarf_Die *die_first_child(Dwarf_Die *parent, Dwarf_Die *ret)
{
	return dwarf_child(parent, ret) == 0 ? ret : NULL;
}

// These look in the entry's declaration and abstract origin too.
bool die_number(Dwarf_Die *die, unsigned attribute, Dwarf_Word *ret);
bool die_type(Dwarf_Die *die, Dwarf_Die *ret);
const char *die_mangled_name(Dwarf_Die *die); // NULL unless C++ or Rust gave it one

bool die_is_fortran(Dwarf_Die *die);

// The name with its namespaces, classes and enclosing function, interned; or NULL.
const char *die_qualified_name(Dwarf_Die *die);
// clang before 17 calls every OpenMP region ".omp_outlined.", and does not say whose it is. This
// gives "solve.omp_outlined", interned; NULL when the function around the region is not found.
const char *die_region_name(Dwarf_Die *region);
