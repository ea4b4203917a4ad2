// Which CPython this is, and where its structures keep what we read.
#pragma once

#include "process/state.h"

// Offsets in bytes. A field that a version lacks is 0.
enum field {
	OBJECT_TYPE,
	OBJECT_BODY, // after the header: a length, a cell's value, a module's dict, a lock
	TYPE_NAME,
	TYPE_FLAGS,
	TYPE_SIZE,
	TYPE_DICT,
	TYPE_DICT_OFFSET,
	TYPE_KEYS, // that its instances share
	TUPLE_ITEMS,
	BYTES_TEXT,
	STRING_STATE,
	STRING_KIND_SHIFT, // in bits
	STRING_ASCII_TEXT,
	STRING_WIDE_TEXT,
	FUNCTION_NAME,
	FUNCTION_CODE,
	FUNCTION_GLOBALS,
	FUNCTION_CLOSURE,
	DESCRIPTOR_NAME,
	DICT_KEYS,
	DICT_VALUES,
	KEYS_INDEX_BYTES,
	KEYS_KIND,
	KEYS_COUNT,
	KEYS_INDEX,
	VALUES_ITEMS,
	MANAGED_DICT_BEFORE, // how far before the instance

	RUNTIME_INTERPRETERS,
	INTERPRETER_NEXT,
	INTERPRETER_STATES,
	INTERPRETER_MODULES,
	STATE_NEXT,
	STATE_IDENT, // its pthread_t
	STATE_TID,
	STATE_FRAME,
	STATE_C_FRAME, // a record on the native stack, one for each call of the evaluator
	C_FRAME_FRAME,
	C_FRAME_PREVIOUS,

	FRAME_PREVIOUS,
	FRAME_CODE,
	FRAME_GLOBALS,
	FRAME_INSTRUCTION,
	FRAME_SLOTS, // its variables, and then its stack of values
	FRAME_OWNER,
	FRAME_IS_ENTRY,
	FRAME_COPY, // which copy of the bytecode it runs
	FRAME_STACK,
	FRAME_BLOCK_COUNT,
	FRAME_BLOCK_LEVEL,
	GENERATOR_FRAME,

	CODE_FILE,
	CODE_NAME,
	CODE_FIRST_LINE,
	CODE_LINES,
	CODE_HANDLERS,
	CODE_NAMES,
	CODE_LOCAL_NAMES,
	CODE_CELL_NAMES,
	CODE_FREE_NAMES,
	CODE_STACK_SIZE,
	CODE_BYTECODE,
	CODE_COPIES,
	WITH_OPCODE, // no offset: the instruction that calls __enter__
	FIELD_COUNT,
};

struct layout {
	int minor; // of 3
	bool free_threaded;
	uint32_t at[FIELD_COUNT];
};

// Returns NULL, or an interned clause that says why its frames cannot be read. STATE_IDENT may be
// known even so.
const char *layout_find(struct process_state *process, const struct module *module,
			uint64_t runtime, struct layout *ret);
