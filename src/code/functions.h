// Where functions begin and end, and which one a call goes to, in stripped code too.
#pragma once

#include "code/code.h"

// The sorted table of a module's unwind entries, in the target's memory.
struct unwind_table {
	uint64_t base;	  // what the entries are relative to
	uint64_t entries; // pairs of 32-bit offsets: a function's start, and its entry
	uint32_t count;
};

bool code_unwind_table(struct code *code, const struct module *module, struct unwind_table *ret);

struct extent {
	uint64_t start, end;
};

// The function, or the split-off cold part of one, that covers address.
bool code_function(struct code *code, uint64_t address, struct extent *ret);

// The call instruction that ends at address, if there is one.
bool code_call_before(struct code *code, uint64_t address, struct insn *ret);

// The GOT of the module at address, to which 32-bit x86 code refers its globals; or 0.
uint64_t code_got(struct code *code, uint64_t address);

struct callee {
	uint64_t address; // past any PLT stub; 0 when unknown, or not bound yet
	const char *name; // as linked; NULL when unknown
};

// Whether that instruction is one of a PLT stub, on a CPU whose instructions are of one length.
bool code_is_in_stub(struct code *code, uint64_t address);

struct callee code_callee_at(struct code *code, uint64_t target);
// Of a direct call or jump, or one through the GOT.
struct callee code_callee(struct code *code, const struct insn *insn);

// Whether function is start itself, or ends in a jump that leads there.
bool code_jumps_to(struct code *code, uint64_t function, uint64_t start);

// Whether address lies in a function named by patterns (see name_matches; leading underscores do
// not count), or in one that such a function of the same module ends by jumping to. A stripped
// library keeps only its public names, and a tail call takes those off the stack.
bool code_is_in(struct code *code, uint64_t address, const char *patterns);

// name_matches, with or without name's leading underscores.
bool symbol_matches(const char *name, const char *patterns);
