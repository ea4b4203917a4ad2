// A call stack with names. Immutable once built, and shared between threads and snapshots.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Recordings hold these numbers.
enum language { LANGUAGE_NATIVE, LANGUAGE_PYTHON, LANGUAGE_JAVA, LANGUAGE_GO, LANGUAGE_COUNT };

extern const char *const language_names[]; // as JSON has them, and then NULL

// Strings are interned, and NULL when unknown. They are the target's text: untrusted.
struct frame {
	uint64_t pc;	 // a return address, except in the innermost and interrupted frames
	uint64_t offset; // pc as the module's ELF file counts it, ready for addr2line
	uint64_t function_offset; // likewise, where a function with no name starts; or 0
	const char *function;	  // demangled
	const char *module;	  // the file's base name
	const char *file;
	int line;	 // 0 when unknown
	int region_line; // where it begins, for the body of an OpenMP region; or 0
	bool inlined;	 // inlined into the next frame, whose pc it shares
	bool signal;	 // the trampoline under a signal handler; the next frame was interrupted
	bool runtime; // libc, a language runtime or a lock's implementation: not the program's own
	bool interpreted; // run by the next native frame, whose pc it shares; files do not hold
			  // this
	bool interpreter; // native code that only serves to run the stack's other language
	uint8_t language; // an enum language
};

struct stack {
	atomic_size_t references;
	uint64_t hash;	 // of the pcs, and the places in other languages
	const char *cut; // why frames are missing (interned), or NULL when complete
	size_t count;
	struct frame frames[]; // innermost first
};

struct stack *stack_create(const struct frame *frames, size_t count, const char *cut);
struct stack *stack_retain(struct stack *stack); // accepts NULL
void stack_release(struct stack *stack);	 // accepts NULL

int stack_compare(const struct stack *a, const struct stack *b); // in an order that means nothing
bool stack_equal(const struct stack *a, const struct stack *b);

// The innermost frame of the program's own code; failing that the innermost with a name, or the
// innermost. NULL for an empty stack.
const struct frame *stack_own_frame(const struct stack *stack);

struct frame_text {
	char text[512];
};

// Where the suffix begins in "solve._omp_fn.0" or "solve.omp_outlined"; or NULL.
const char *frame_region_suffix(const struct frame *frame);

#define NO_STACK "(no stack"
struct frame_text stack_absence(const struct stack *stack); // "(no stack: the thread has exited)"

struct frame_text frame_name(const struct frame *frame); // "transfer", "bank+0x1234" or "0x7f..."
// Like frame_name(), but the same all through a function with no name, if its start is known.
struct frame_text frame_function(const struct frame *frame);
struct frame_text frame_line(const struct frame *frame);  // "bank.c:41", or ""
struct frame_text frame_place(const struct frame *frame); // "transfer (bank.c:41)"
