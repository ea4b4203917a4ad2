// The locks that a thread's frames show it to hold.
//
// A `with` block keeps its object's __exit__ on the frame's stack of values until the block ends.
#pragma once

#include "runtimes/cpython/frames.h"

enum { GLOBAL_IMPORT_LOCK = 1 }; // stands for an object

struct python_hold {
	uint64_t lock; // 0 for a block that only lets go of one
	unsigned frame;
	bool may_have_let_go; // code inside the block releases some lock, and then takes one
	bool by_calls;	      // of acquire() and release(), in place of a block
};

typedef VEC(struct python_hold) hold_list;

void find_holds(struct python *python, const frame_list *frames, hold_list *ret);

// The object whose __exit__ is that one of a frame's values, or 0.
uint64_t context_at(struct python *python, const object_list *values, size_t index);
