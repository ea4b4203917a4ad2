// Code objects: what a function is called, and what its tables say of each instruction.
#pragma once

#include "runtimes/cpython/bytecode.h"

// Which of a lock's methods some code names. Names are listed in the order of their first use.
enum lock_calls { CALLS_ACQUIRE = 1, CALLS_RELEASE = 2, RELEASES_FIRST = 4 };

struct python_code {
	UT_hash_handle hh;
	struct code_key {
		uint64_t address, name, file, lines;
		int64_t first_line;
	} key; // enough to tell it from an earlier one at that address

	const char *name, *file; // interned
	const char *library;	 // its file within the standard library, or NULL
	bool is_shim;		 // the interpreter's own, which no traceback shows
	byte_list lines, handlers;
	object_list names, local_names; // of strings
	enum lock_calls calls;
	uint64_t acquire, release; // those among its names, or 0
	op_list ops;		   // only of the program's own code that names both
	uint32_t stack_size;
	uint64_t bytecode;
};

// NULL if that is no code object. It lasts until codes_forget().
const struct python_code *code_at(struct python *python, uint64_t address);
void codes_forget(struct python *python);

// Instructions are counted in units of two bytes. Each gives 0 when there is none.
int code_line(const struct python *python, const struct python_code *code, int64_t instruction);
// How much of the stack of values its innermost handler keeps. From 3.11.
uint32_t code_handler_depth(const struct python_code *code, int64_t instruction);

// Whether it uses a global or an attribute by that name, which the target has interned.
bool code_uses(const struct python_code *code, uint64_t name);
