// Compilers call tiny functions for what other CPUs do in one instruction.
#pragma once

#include "arch/arch.h"

struct helper_code {
	const struct arch *arch;
	struct insn (*decode)(void *context, uint64_t address);
	void *context;
};

// If call goes to such a function, makes it the instruction that the function stands for.
void fold_helper(const struct helper_code *code, struct insn *call);
