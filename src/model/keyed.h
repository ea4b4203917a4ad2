// Hash tables whose items have the members hh and key.
#pragma once

#include "base/hash.h"
#include "base/memory.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
// The item with that key, which is added, and otherwise zeroed, if there is none.
#define hash_obtain(table, wanted)                                           \
	({                                                                   \
		__typeof__(table) item_;                                     \
		HASH_FIND(hh, table, &(wanted), sizeof(item_->key), item_);  \
		if (!item_) {                                                \
			item_ = allocate(1, sizeof(*item_));                 \
			item_->key = (wanted);                               \
			HASH_ADD(hh, table, key, sizeof(item_->key), item_); \
		}                                                            \
		item_;                                                       \
	})

// Passes to destroy each item for which condition holds.
#define hash_remove_if(table, item, condition, destroy)                                 \
	for (__typeof__(table) item = (table), next_; item; item = next_) {             \
		next_ = item->hh.next;                                                  \
		if (condition) {                                                        \
			HASH_DEL(table, item); /* NOLINT(clang-analyzer-unix.Malloc) */ \
			destroy(item);                                                  \
		}                                                                       \
	}
// NOLINTEND(bugprone-macro-parentheses)
