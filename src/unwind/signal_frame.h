// The frame that the kernel puts on the stack under a signal handler.
#pragma once

#include "code/code.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

bool is_signal_trampoline(struct code *code, uint64_t address);

// Where the registers of the interrupted code are; 0 unless the frame is a trampoline's.
uint64_t trace_signal_context(struct code *code, const struct trace_frame *frame);
// Those registers, without the flags.
bool signal_frame_read(struct code *code, const struct stack_copy *copy,
		       const struct trace_frame *frame, struct registers *ret);
