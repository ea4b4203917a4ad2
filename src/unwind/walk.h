// One unwind in progress, shared by the methods that can take it a step further.
#pragma once

#include "code/code.h"
#include "unwind/held_thread.h"
#include "unwind/signal_frame.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

struct walk {
	struct code *code;
	const struct stack_copy *copy;
	struct held_thread *held; // or NULL. It stands in for what the copy omits
	struct trace *trace;
	struct registers registers; // of the last frame in trace
	bool sp_is_rough;    // that frame's sp may be too low, as a frame pointer does not give it
	uint64_t code_mask;  // takes the signature off a return address
	uint64_t guessed_pc; // of a frame whose entry may be wrong about the other registers
	uint64_t code_start, code_end; // the mapping that the last return address is in
	bool last_resort;
	bool over; // trace->end is final
	long reads_left, effort_left;
	// Why the last frame could not be left.
	bool needs_register;
	uint64_t leaf_cfa; // the caller's sp, if the return address is in the link register
	bool had_entry;	   // its unwind entry was found
};

void walk_begin(struct walk *walk, const struct registers *registers);

// Reads a word that the next step depends on, and ends the walk if the copy omits it.
bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret);
// Reads a word for a search: only from the last frame's stack, and the walk goes on without it.
bool walk_peek(struct walk *walk, uint64_t address, uint64_t *ret);
// Ends the walk, and returns true, if address is in a part of the stack that cannot be had.
bool walk_runs_out_at(struct walk *walk, uint64_t address);
uint64_t walk_stack_end(const struct walk *walk); // of the last frame's stack

// Adds the caller of the last frame, or ends the walk if it makes no sense.
void walk_push(struct walk *walk, const struct registers *caller, bool was_interrupted);
// The same for a caller that has the last frame's registers, which must be only sp and saved ones.
void walk_return(struct walk *walk, uint64_t pc, uint64_t sp);
void walk_note_registers(struct walk *walk); // in the last frame, once another has been found
void walk_end(struct walk *walk, enum trace_end end);
bool walk_leave_signal_frame(struct walk *walk); // false unless the last frame is one

static inline struct trace_frame *walk_last(const struct walk *walk)
{
	return vec_last(&walk->trace->frames);
}

// Whether a function could return to address.
bool is_return_address(struct code *code, uint64_t address);
