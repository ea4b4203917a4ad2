// A function's instructions, as far as they bear on its calls of acquire() and release().
#pragma once

#include "runtimes/cpython/objects.h"

enum op_kind {
	OP_OTHER,
	OP_LOAD,
	OP_STORE,
	OP_ATTRIBUTE,
	OP_DISCARD,
	OP_JUMP,
	OP_BRANCH,
	OP_RETURN,
	OP_RAISE,
};

struct op {
	enum op_kind kind;
	uint32_t start;	   // in units of two bytes
	uint32_t argument; // a frame's slot, an index among the code's names, or where it jumps to
	bool is_global;	   // what it loads or stores
};

typedef VEC(struct op) op_list;

// Leaves ret empty if the code is too long, damaged, or being traced. Up to 3.10, cells are counted
// from first_cell.
void bytecode_decode(struct python *python, uint64_t address, uint64_t units, uint32_t first_cell,
		     op_list *ret);

// The index of the last one that starts at or before that unit.
size_t op_at(const op_list *ops, int64_t unit);
