// Compilers call tiny functions for what other CPUs do in one instruction.
#pragma once

#include "code/code.h"

// If call goes to such a function, makes it the instruction that the function stands for.
void fold_helper(struct code *code, struct insn *call);
