// What we know of a call without following it.
#pragma once

#include "code/functions.h"

// What find says of address, remembered until the modules change.
typedef uint64_t code_finder(struct code *code, uint64_t address);
uint64_t code_answer(struct code *code, code_finder *find, uint64_t address);

// Where a call or a jump goes: through the PLT, bound or not, or to target if that is not 0.
struct callee resolve_callee(struct code *code, const struct insn *insn, uint64_t target);

// Whether a jump is a tail call rather than a move within its function.
bool leaves_function(struct code *code, const struct insn *jump, struct callee callee);

enum call_end {
	CALL_RETURNS,
	CALL_ABORTS, // or throws
	CALL_EXITS,  // the process or the thread, in good order
};

bool callee_never_returns(struct code *code, struct callee callee); // by its name
enum call_end call_end(struct code *code, const struct insn *insn, struct callee callee);

// Whether the compiler meant the call before return_address to come back. After one that cannot,
// it puts unrelated code.
bool call_is_meant_to_return(struct code *code, uint64_t return_address);

// libc and the language runtimes, which know nothing of the program's locks.
bool is_system_code(struct code *code, uint64_t address);

// Whether a call leads to code of the program's own, and we know where.
static inline bool is_program_call(struct code *code, struct callee callee)
{
	return callee.address && !is_system_code(code, callee.address);
}

// symbol_matches, remembered.
bool callee_is(struct code *code, struct callee callee, const char *patterns);

bool callee_is_lock_like(struct code *code, struct callee callee); // by its name
bool callee_allocates(struct code *code, struct callee callee);	   // likewise

// code_function, remembered. Empty when unknown.
struct extent function_around(struct code *code, uint64_t address);

// Goes through the first limit bytes of a function, and over what the decoder does not know.
#define each_insn(insn, code, body, limit)                                           \
	for (struct insn insn = code_decode(code, (body).start);                     \
	     (insn).address < (body).end && (insn).address - (body).start < (limit); \
	     (insn) = code_decode(code, (insn).address + ((insn).length ?: 1)))

// What the function at address takes off its caller's stack. On 32-bit x86, one that returns a
// structure pops the pointer to it.
uint64_t bytes_popped_by(struct code *code, uint64_t address);
