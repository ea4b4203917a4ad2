// clang before 17 calls every OpenMP region ".omp_outlined.", and does not say whose it is.
#pragma once

#include "binary/die.h"

bool is_anonymous_region(const char *name); // false for NULL

// "solve.omp_outlined", interned; NULL when the function around the region is not found.
const char *region_name(Dwarf_Die *region);
