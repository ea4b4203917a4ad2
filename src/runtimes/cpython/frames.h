// A thread state's Python frames, and their variables.
#pragma once

#include "runtimes/cpython/codes.h"
#include "runtimes/cpython/dicts.h"

struct python_frame {
	uint64_t code, globals;
	const char *name, *file, *library; // as in its code
	enum lock_calls calls;
	int line;
	int64_t instruction;
	uint64_t variables, stack; // where its slots are
	// The values at the bottom of its stack that are sure to be in use. Any above may be stale.
	uint32_t kept, stack_size;
	uint64_t anchor; // an address in the native frame that runs it, or 0
};

typedef VEC(struct python_frame) frame_list;

enum walk_end { WALK_COMPLETE, WALK_TOO_DEEP, WALK_TORN };

// Appends, innermost first.
enum walk_end frames_of_state(struct python *python, uint64_t state, frame_list *ret);
bool frame_of_generator(struct python *python, uint64_t generator, struct python_frame *ret);

// Whether it runs one of those functions in that part of the standard library. Both are patterns.
bool frame_runs(const struct python_frame *frame, const char *library, const char *names);

// These append. Values come out of their cells.
void frame_variables(struct python *python, const struct python_frame *frame, member_list *ret);
void frame_values(struct python *python, const struct python_frame *frame, uint32_t count,
		  object_list *ret);
uint64_t frame_variable(struct python *python, const struct python_frame *frame, uint32_t slot);
uint64_t frame_self(struct python *python, const struct python_frame *frame); // its first argument
