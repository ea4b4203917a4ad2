// DWARF expressions, as unwind entries and the locations of variables use them.
#pragma once

#include <elfutils/libdw.h>

#include "arch/arch.h"

struct expression {
	const Dwarf_Op *ops;
	size_t count;
};

// The frame in which an expression is evaluated.
struct expression_frame {
	const struct arch *arch;
	const struct registers *registers;
	uint64_t cfa;						     // 0 when unknown
	struct expression frame_base;				     // may be empty
	bool (*read)(void *source, uint64_t address, uint64_t *ret); // one word
	void *source;
	bool lacked_register; // set when that is why an evaluation failed
};

// An address, or the value of something that has none.
struct place {
	uint64_t number;
	bool is_value;
};

bool expression_place(struct expression_frame *frame, struct expression expression,
		      struct place *ret);
// The word at that place.
bool expression_contents(struct expression_frame *frame, struct expression expression,
			 uint64_t *ret);

int expression_register(struct expression expression); // -1 unless it is just a register
