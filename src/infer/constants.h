// A register that we cannot read may hold the only thing that its function ever puts there.
#pragma once

#include "code/code.h"

// The address of a global that the function at address keeps in a saved register.
bool constant_in_register(struct code *code, uint64_t address, int number, uint64_t *ret);
