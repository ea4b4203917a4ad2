// The hash tables that readers, writers and profiles share.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/hash.h"

uint64_t key_text(uint64_t key, const char *text); // adds to a hash; accepts NULL

// An entry of a table of byte strings. A NULL table is empty, and HASH_CLEAR() empties one.
struct keyed {
	UT_hash_handle hh;
	unsigned number; // from 1, in order of arrival
	bool is_new;	 // the latest keyed_obtain() of this key added it
	void *item;	 // the caller's; NULL at first
	char key[];	 // with a NUL after it
};

void *keyed_item(struct keyed *table, const void *key, size_t size); // or NULL
// Adds it, in arena, if it is not there.
NEVER_NULL struct keyed *keyed_obtain(struct keyed **table, struct arena *arena, const void *key,
				      size_t size);

// These two are for tables whose items have the members hh and key.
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
