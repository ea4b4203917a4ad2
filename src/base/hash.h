// uthash, set up for this project. Include this rather than uthash.h.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <uthash.h>

// Empties a table and passes each item to destroy.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define hash_destroy(table, destroy)                              \
	do {                                                      \
		__typeof__(table) item_ = (table);                \
		HASH_CLEAR(hh, table);                            \
		while (item_) {                                   \
			__typeof__(table) next_ = item_->hh.next; \
			destroy(item_);                           \
			item_ = next_;                            \
		}                                                 \
	} while (0)
// NOLINTEND(bugprone-macro-parentheses)

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ (hash >> 29);
}
