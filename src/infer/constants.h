// A register that we cannot read may hold the only thing that its function ever puts there.
#pragma once

#include "infer/machine.h"

// The address of a global that the function at address keeps in a saved register, or unknown.
struct value missing_register(struct code *code, uint64_t address, int number);
