// Stacks of Go code, by the runtime's own table of frame sizes.
#pragma once

#include "runtimes/go/state.h"

enum { GOROUTINE_STACK_COPY = 16 << 10 }; // what lies beyond is read a word at a time

struct g_record g_record_from(const struct go_layout *layout, const uint8_t *bytes);
bool g_record_read(const struct go *go, uint64_t address, struct g_record *ret);
size_t g_stack_size(const struct g_record *record); // the part in use that we copy

// For a goroutine that is not running. copy has that part of its stack.
void trace_goroutine(struct go *go, const struct g_record *record, const struct stack_copy *copy,
		     struct trace *ret);
// Where a frame's caller keeps the arguments that it passed in registers.
uint64_t frame_arguments(const struct go *go, const struct trace *trace, size_t frame);

// Unwinds a thread anew from its first frame of Go code, and on into the goroutine that it is
// working for.
void trace_thread(struct go *go, const struct sample *sample, struct trace *trace);

struct stack *name_trace(struct go *go, const struct trace *trace); // gives a reference
void forget_named_traces(struct go *go);
