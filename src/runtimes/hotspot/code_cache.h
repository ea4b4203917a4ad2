// The code that the JVM generates: its stubs, and compiled methods with what was inlined in them.
#pragma once

#include "runtimes/hotspot/classes.h"

struct blob {
	uint64_t address, code;
	char name[48];
	uint64_t frame_size;	 // with the return address; 0 if it has no fixed frame
	uint64_t frame_complete; // the first instruction after its prologue
	bool is_compiled;
	uint64_t method; // of a compiled method, or of the wrapper around a native one
	struct excerpt header;
};

bool jvm_find_blob(struct jvm *jvm, uint64_t pc, struct blob *ret);

// A frame that is to be deoptimised returns to a handler, and keeps its true pc in a slot. Gives
// that slot's address, or 0 for any other pc.
uint64_t blob_original_pc_slot(const struct jvm *jvm, const struct blob *blob, uint64_t pc,
			       uint64_t sp);

// Where a frame keeps an object that it has locked.
struct object_slot {
	uint64_t address;
	bool is_narrow;
};

enum { MOST_SCOPE_MONITORS = 4 };

// One method of those that a compiled frame stands for.
struct scope {
	const struct java_method *method;
	int64_t bytecode;
	uint32_t caller; // the next scope, or 0
	struct object_slot monitors[MOST_SCOPE_MONITORS];
};

// The innermost scope at pc, or 0. Only calls and safepoints are sure to have one; unless it must
// be exact, a neighbour's is given.
uint32_t blob_scope_at(struct jvm *jvm, const struct blob *blob, uint64_t pc, bool exact);
bool blob_read_scope(struct jvm *jvm, const struct blob *blob, uint32_t scope, uint64_t sp,
		     struct scope *ret);

void jvm_forget_compiled(struct jvm *jvm);
