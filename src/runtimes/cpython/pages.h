// Reads of the target that share whole pages, since threads have most of their objects in common.
#pragma once

#include "process/state.h"

struct pages {
	struct page *slots;
	// While this is set, a page that was read after that moment is not read again. What a
	// thread uses cannot have been freed since it was seen asleep, or else its sample proves
	// nothing.
	uint64_t good_after;
};

size_t pages_read(struct pages *pages, struct target *target, uint64_t address, void *buffer,
		  size_t size);
