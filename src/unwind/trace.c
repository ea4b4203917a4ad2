#include "unwind/trace.h"

#include <string.h>

struct saved_values {
	struct saved_values *earlier;
	uint64_t values[];
};

const struct registers *trace_top(const struct trace *trace)
{
	static const struct registers none;
	return trace->top ?: &none;
}

void trace_set_top(struct trace *trace, const struct registers *registers)
{
	trace->own_top = trace->own_top ?: reallocate(NULL, 1, sizeof(*trace->own_top));
	*trace->own_top = *registers;
	trace->top = trace->own_top;
}

void trace_share_top(struct trace *trace, const struct registers *registers)
{
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): padding only costs a copy
	if (memcmp(trace_top(trace), registers, sizeof(*registers)) != 0) {
		trace_set_top(trace, trace_top(trace));
		return;
	}
	free(trace->own_top);
	trace->own_top = NULL;
	trace->top = registers;
}

void trace_clear(struct trace *trace)
{
	trace->frames.count = 0;
	while (trace->saved) {
		struct saved_values *earlier = trace->saved->earlier;
		free(trace->saved);
		trace->saved = earlier;
	}
}

void trace_deinit(struct trace *trace)
{
	trace_clear(trace);
	vec_free(&trace->frames);
	free(trace->own_top);
	*trace = (struct trace){0};
}

const uint64_t *trace_keep_saved(struct trace *trace, const struct arch *arch,
				 const uint64_t *values)
{
	size_t size = (size_t)arch->saved_count * sizeof(*values);
	if (!trace->saved || memcmp(trace->saved->values, values, size) != 0) {
		struct saved_values *kept = reallocate(NULL, 1, sizeof(*kept) + size);
		kept->earlier = trace->saved;
		memcpy(kept->values, values, size);
		trace->saved = kept;
	}
	return trace->saved->values;
}

struct registers trace_registers(const struct trace *trace, const struct arch *arch, size_t frame)
{
	const struct trace_frame *from = &trace->frames.at[frame];
	struct registers registers = frame ? (struct registers){0} : *trace_top(trace);
	registers.pc = from->pc;
	registers.thread_pointer = trace_top(trace)->thread_pointer;
	register_set(&registers, arch->stack_pointer, from->sp);
	for (int i = 0; i < arch->saved_count; i++)
		if (from->known >> i & 1)
			register_set(&registers, arch->saved[i], from->saved[i]);
	return registers;
}

const char *trace_end_text(enum trace_end end)
{
	static const char *const texts[] = {
		[TRACE_NEEDS_REGISTER] = "the next frame needs a register that only a stop can "
					 "read, and this thread could not be stopped harmlessly",
		[TRACE_BEYOND_COPY] = "the stack goes on beyond its copy, which is at most 8 MiB, "
				      "or 60 KiB from a perf event",
		[TRACE_TOO_DEEP] = "deeper than the limit of 2048 frames",
		[TRACE_NO_UNWIND_INFO] = "this code has no unwind tables; build it with "
					 "-fasynchronous-unwind-tables",
		[TRACE_GENERATED_CODE] = "generated code that keeps no frame pointer",
		[TRACE_DAMAGED] = "the stack is damaged, or does not match its unwind tables",
		[TRACE_LEFT_TO_RUNTIME] = NULL,
	};
	return texts[end];
}
