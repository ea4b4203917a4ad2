// One unwind in progress, shared by the methods that can take it a step further.
#pragma once

#include "code/code.h"
#include "unwind/signal_frame.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

struct walk {
	struct code *code;
	const struct stack_copy *copy;
	struct trace *trace;
	struct registers registers; // of the last frame in trace
	bool sp_is_rough;    // that frame's sp may be too low, as a frame pointer does not give it
	uint64_t code_mask;  // takes the signature off a return address
	uint64_t guessed_pc; // of a frame whose entry may be wrong about the other registers
	bool last_resort;
	bool over; // trace->end is final
	long reads_left, effort_left;
	// Why the last frame could not be left.
	bool needs_register;
	uint64_t leaf_cfa; // the caller's sp, if the return address is in the link register
	bool had_entry;	   // its unwind entry was found
};

bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret);

// Adds the caller of the last frame, or ends the walk if it makes no sense.
void walk_push(struct walk *walk, const struct registers *caller, bool was_interrupted);
void walk_end(struct walk *walk, enum trace_end end);

static inline struct trace_frame *walk_last(const struct walk *walk)
{
	return vec_last(&walk->trace->frames);
}

// libunwind is built for one CPU, and on aarch64 it stops at a signed return address.
static inline bool uses_libunwind(const struct arch *arch)
{
	return arch->suits_libunwind && arch == arch_of_host();
}

// With libunwind, for as many frames as it can.
struct table_unwinder *table_unwinder_create(void);
void table_unwinder_destroy(struct table_unwinder *unwinder);
void walk_with_tables(struct table_unwinder *unwinder, struct walk *walk);

// With libdw, which reads any CPU's tables, .debug_frame, and programs with no search table.
struct entry_unwinder *entry_unwinder_create(void);
void entry_unwinder_destroy(struct entry_unwinder *unwinder);
bool step_with_entry(struct entry_unwinder *unwinder, struct walk *walk);
// Equal for addresses whose entries agree on the caller's pc, sp and frame pointer.
uint64_t entry_fingerprint(struct entry_unwinder *unwinder, struct code *code, uint64_t address);
// Whether the code at address keeps its return address at a register plus an offset.
bool entry_return_slot(struct entry_unwinder *unwinder, struct code *code, uint64_t address,
		       int *base, uint64_t *offset);

// For a CPU with a link register: these give the last frame that register, or step by it.
bool recover_link_register(struct entry_unwinder *entries, struct walk *walk);
bool step_by_link_register(struct walk *walk);

// These two give the last frame its frame pointer, or its caller. False if they cannot.
bool recover_frame_pointer(struct walk *walk);
bool step_without_tables(struct walk *walk);

// Whether a function could return to address.
bool is_return_address(struct code *code, uint64_t address);
