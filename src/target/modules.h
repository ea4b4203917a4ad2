#pragma once

#include "target/target.h"

// Reads the mappings again and, if they changed, the modules: from the ELF headers in memory. No
// file is opened, so deleted and replaced ones make no difference.
struct error *target_refresh(struct target *target);

// The value of a DT_ tag in the module's dynamic section, or 0; and the same for one that points
// into the module.
uint64_t module_tag(struct target *target, const struct module *module, uint64_t tag);
uint64_t module_tag_address(struct target *target, const struct module *module, uint64_t tag);
