// Stacks from a copy of the stack. On x86-64 libunwind does the work; elsewhere, and where it
// stops short, we try libdw, and then what the code itself shows.
#pragma once

#include "code/code.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

struct unwinder *unwinder_create(struct code *code);
void unwinder_destroy(struct unwinder *unwinder); // accepts NULL

// Replaces the contents of trace. With last_resort, no stop will supply a missing register, so
// the stack is searched for it.
void unwind(struct unwinder *unwinder, const struct registers *registers,
	    const struct stack_copy *copy, bool last_resort, struct trace *trace);
