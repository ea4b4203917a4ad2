// Stacks from a copy, or from a held thread. On x86-64 libunwind does the work; elsewhere, and
// where it stops short, we try libdw, and then what the code itself shows.
#pragma once

#include "code/code.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

struct unwinder *unwinder_create(struct code *code);
void unwinder_destroy(struct unwinder *unwinder); // accepts NULL

// From now on, traces end at their first frame in that code, which a runtime will walk.
void unwinder_leave_to_runtime(struct unwinder *unwinder, uint64_t start, uint64_t end);

// Replaces the contents of trace. With last_resort, no stop will supply a missing register, so
// the stack is searched for it. What lies beyond copy->stack_end is read from the target in place,
// so a zeroed copy will do for a core.
void unwind(struct unwinder *unwinder, const struct registers *registers,
	    const struct stack_copy *copy, bool last_resort, struct trace *trace);

// The same with no copy and no limit on the stack's size, for the tracer of a thread that is in a
// ptrace stop. The given registers serve where libunwind-ptrace cannot read them.
void unwind_held(struct unwinder *unwinder, pid_t tid, const struct registers *given,
		 struct trace *trace);
