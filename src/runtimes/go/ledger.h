// The locks that one path through some code has taken and released.
#pragma once

#include "model/snapshot.h"

enum { MAX_LEDGER_LOCKS = 8, MAX_DEFERRED = 8, MAX_REFUTED = 48 };

// A lock in one mode: its address, plus one if it is shared.
typedef uint64_t lock_use;

static inline lock_use use_of(uint64_t address, enum lock_mode mode)
{
	return address + (mode == MODE_SHARED);
}

// It has no padding, and is zero where unused, so equal ones compare equal as bytes.
struct ledger {
	struct ledger_entry {
		lock_use use;
		uint32_t taken;	   // how often, on this path, and not yet released
		uint32_t released; // without having been taken on this path
	} entries[MAX_LEDGER_LOCKS];
	uint64_t deferred[MAX_DEFERRED]; // closures, oldest first; 0 for one that we do not know
	uint16_t count, deferred_count;
	uint32_t unknown; // locks taken that we could not tell
};

// Those that some path takes before it releases them, and so are not held now.
struct refuted {
	lock_use uses[MAX_REFUTED];
	size_t count; // beyond MAX_REFUTED, it stands for every lock
};

bool is_refuted(const struct refuted *refuted, lock_use use);
void refute(struct refuted *refuted, lock_use use);

const struct ledger_entry *ledger_find(const struct ledger *ledger, lock_use use); // or NULL
// A use of 0 is of a lock that we cannot tell. Both are false when the ledger is full.
bool ledger_take(struct ledger *ledger, lock_use use);
bool ledger_release(struct ledger *ledger, lock_use use);
