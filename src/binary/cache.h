// Answers about machine code, each under a pair of numbers. A long recording meets ever new
// addresses, so a cache that reaches its limit starts again, which keeps memory flat.
#pragma once

#include <stdint.h>

#include "base/memory.h"

// A zeroed one is empty.
struct cache {
	struct cache_slot *slots;
	size_t count, capacity;
};

// Both results last until the next addition, which replaces any answer that has the same key.
void *cache_find(const struct cache *cache, uint64_t first, uint64_t second); // or NULL
NEVER_NULL void *cache_add(struct cache *cache, size_t limit, uint64_t first, uint64_t second,
			   size_t size); // zeroed
void cache_clear(struct cache *cache);
