#pragma once

#include "target/target.h"

// Rebuilds target->modules from the ELF headers in its memory. No file is opened, so deleted and
// replaced ones make no difference.
void modules_find(struct target *target);
