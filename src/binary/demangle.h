#pragma once

#include <stdbool.h>

bool is_mangled(const char *name); // by a C++ or Rust compiler; false for NULL

// A linker's name as its source spells it, interned: qualified, and without parameters, a return
// type, a hash, or the suffix of an optimiser's clone.
const char *demangle(const char *name);
