// Which lock or function of an earlier profile is which of today's. Addresses change with every
// run, and lines and offsets with every build.
#pragma once

#include "model/keyed.h"
#include "profile/profile.h"

// The modules that a profile's processes had loaded. Zeroed, it has none.
struct builds {
	struct keyed *modules, *ids;
	bool lacks_id;
	struct arena arena;
};

void builds_note(struct builds *builds, const struct snapshot *snapshot);
void builds_deinit(struct builds *builds);

struct baseline {
	const struct profile *profile;
	const struct builds *builds,
		*later_builds; // its own, and those of what it is compared with
};

bool baseline_is_rebuilt(const struct baseline *base); // true if that is unknown

// A table, in arena, from names that the key has in the base to the names that they have now. It
// lacks those with no counterpart. Empty it with HASH_CLEAR().
struct keyed *find_counterparts(const struct profile *now, const struct baseline *base,
				enum group_key key, struct arena *arena);
