// An unwound stack before it has names: one entry for each real frame, with its registers.
#pragma once

#include "arch/arch.h"
#include "base/vec.h"

enum { MAX_TRACE_FRAMES = 2048 };

struct trace_frame {
	uint64_t pc, sp;
	const uint64_t *saved; // in the order of arch->saved; may be NULL if none is known
	uint16_t known;	       // a bit for each of those
	bool exact;	       // pc is the next instruction to run, not a return address
	bool signal;	       // the trampoline under a signal handler
	bool by_runtime;       // in code that a runtime generated, and alone can name
};

enum trace_end {
	TRACE_COMPLETE,
	TRACE_NEEDS_REGISTER, // one that only a stop can supply
	TRACE_BEYOND_COPY,
	TRACE_TOO_DEEP,
	TRACE_NO_UNWIND_INFO,
	TRACE_GENERATED_CODE,
	TRACE_DAMAGED,
	TRACE_LEFT_TO_RUNTIME, // which says why
};

struct trace {
	VEC(struct trace_frame) frames; // innermost first
	const struct registers *top;	// see trace_top()
	struct registers *own_top;
	enum trace_end end;
	struct saved_values *saved; // what the frames point to
};

// All that is known of the innermost frame.
const struct registers *trace_top(const struct trace *trace);
void trace_set_top(struct trace *trace, const struct registers *registers);
// Uses these in place of a copy if they are the same. They must last until the next call.
void trace_share_top(struct trace *trace, const struct registers *registers);

void trace_clear(struct trace *trace); // for another walk
void trace_deinit(struct trace *trace);
// A copy that lasts as long as the trace's frames. Most frames share their callee's.
const uint64_t *trace_keep_saved(struct trace *trace, const struct arch *arch,
				 const uint64_t *values);

// An address inside the instruction that the frame is executing.
static inline uint64_t frame_address(const struct trace_frame *frame)
{
	return frame->pc - !frame->exact;
}

struct registers trace_registers(const struct trace *trace, const struct arch *arch, size_t frame);
const char *trace_end_text(enum trace_end end); // NULL for the first and the last
