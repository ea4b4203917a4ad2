// What a snapshot says as a whole. Without a finding it is clear only if nothing went unseen.
#pragma once

#include "model/snapshot.h"

enum verdict { VERDICT_CLEAR, VERDICT_UNDECIDED, VERDICT_STALL, VERDICT_HANG };
enum { MAX_UNSEEN = 64 };

extern const char *const verdict_names[];

enum verdict snapshot_verdict(const struct snapshot *snapshot);
// Copies the texts. Leaves out a repeat, and the last of more than MAX_UNSEEN.
void snapshot_add_unseen(struct snapshot *snapshot, struct unseen unseen);

#define CANNOT_TELL_HANG "Cannot tell whether there is a hang: "
#define CANNOT_TELL CANNOT_TELL_HANG "%s. Next: %s."

// A profile can miss contention behind it.
static inline bool unseen_hides_waits(const struct unseen *unseen)
{
	return unseen->sort != UNSEEN_END;
}
