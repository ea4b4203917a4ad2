// The frame that the kernel puts on the stack under a signal handler.
#pragma once

#include "code/code.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

bool is_signal_trampoline(struct code *code, uint64_t address);

// The registers of the interrupted code, without the flags, given the trampoline's frame.
bool signal_frame_read(struct code *code, const struct stack_copy *copy,
		       const struct trace_frame *frame, struct registers *ret);
