// Many small allocations that are freed together. A zeroed arena is ready for use.
#pragma once

#include "base/memory.h"

struct arena {
	struct arena_block *blocks;
};

NEVER_NULL void *arena_allocate(struct arena *arena, size_t size); // zeroed
char *arena_copy(struct arena *arena, const char *text);	   // NULL stays NULL
NEVER_NULL char *arena_vformat(struct arena *arena, const char *format, va_list args)
	PRINTF_LIKE(2, 0);
NEVER_NULL char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_adopt(struct arena *arena, struct arena *other); // which leaves that one empty
void arena_deinit(struct arena *arena);
