// The DWARF expressions of unwind entries.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/walk.h"

struct expression {
	const Dwarf_Op *ops;
	size_t count;
};

// Evaluates in the walk's last frame, whose canonical frame address is cfa. Sets
// walk->needs_register if that is why it fails.
bool expression_value(struct walk *walk, struct expression expression, uint64_t cfa, uint64_t *ret);
// The contents of the place that the expression describes.
bool expression_contents(struct walk *walk, struct expression expression, uint64_t cfa,
			 uint64_t *ret);
