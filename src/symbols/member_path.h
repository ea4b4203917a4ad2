#pragma once

#include <stdint.h>

#include "symbols/die.h"

// Names the lock of size bytes that lies offset bytes into variable: "accounts[3].lock".
// Interned; NULL when the variable has no name.
const char *member_path(Dwarf_Die *variable, uint64_t offset, uint64_t size);
