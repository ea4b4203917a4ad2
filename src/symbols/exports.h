// A module's exported symbols, read from the target's memory. They are all we have when its file
// was replaced by an upgrade, or has no section headers.
#pragma once

#include "binary/symtab.h"
#include "target/target.h"

// Returns the memory that holds their names, to be freed after symtab; or NULL.
char *symtab_add_exports(struct symtab *symtab, struct target *target, const struct module *module);
