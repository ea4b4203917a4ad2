#pragma once

#include "target/target.h"

// Rebuilds target->modules from the ELF headers in its memory. No file is opened, so deleted and
// replaced ones make no difference.
void modules_find(struct target *target);

// The value of a DT_ tag in the module's dynamic section, or 0; and the same for one that points
// into the module.
uint64_t module_tag(struct target *target, const struct module *module, uint64_t tag);
uint64_t module_tag_address(struct target *target, const struct module *module, uint64_t tag);
