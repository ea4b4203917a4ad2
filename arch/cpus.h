// The CPUs that lockwatch knows.
#pragma once

#include "arch/arch.h"

const struct arch *arch_of_host(void);
bool arch_runs_here(const struct arch *arch);			   // accepts NULL
const struct arch *arch_for_elf(unsigned machine, bool is_64_bit); // NULL when unsupported
