// One unwind in progress, shared by the methods that can take it a step further.
#pragma once

#include "code/code.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

struct walk {
	struct code *code;
	const struct stack_copy *copy;
	struct trace *trace;
	struct registers registers; // of the last frame in trace
	bool last_resort;
	bool over; // trace->end is final
	long reads_left;
	// Why the last frame could not be left.
	bool needs_register;
	bool had_entry; // its unwind entry was found
};

bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret);

// Adds the caller of the last frame, or ends the walk if it makes no sense.
void walk_push(struct walk *walk, const struct registers *caller, bool was_interrupted);
void walk_end(struct walk *walk, enum trace_end end);

static inline struct trace_frame *walk_last(const struct walk *walk)
{
	return vec_last(&walk->trace->frames);
}

// With libunwind, for as many frames as it can.
struct table_unwinder *table_unwinder_create(void);
void table_unwinder_destroy(struct table_unwinder *unwinder);
void walk_with_tables(struct table_unwinder *unwinder, struct walk *walk);

// With libdwfl, which also reads .debug_frame and programs with no search table. One frame.
struct file_unwinder *file_unwinder_create(void);
void file_unwinder_destroy(struct file_unwinder *unwinder);
bool step_with_file(struct file_unwinder *unwinder, struct walk *walk);

// These two give the last frame its frame pointer, or its caller. False if they cannot.
bool recover_frame_pointer(struct walk *walk);
bool step_without_tables(struct walk *walk);

// Whether a function could return to address.
bool is_return_address(struct code *code, uint64_t address);
bool is_signal_trampoline(struct code *code, uint64_t address);
