// Keeps a snapshot in step with a recording's tables. The snapshot is safe to render: every
// reference and index is checked, and both ends of each edge agree.
#pragma once

#include "store/recording_decode.h"
#include "store/recording_order.h"

// Zeroed, it has no snapshot.
struct replay {
	struct snapshot *snapshot; // the next update changes it, unless someone has retained it
	struct decoder *decoder;
	const char *fault;
	VEC(const char *) texts; // the snapshot's copies, by number; NULL until needed
	VEC(const char *) ids;	 // "L1", ...
	// By slot. They live in the snapshot's arena, and are used again with their slot.
	VEC(struct thread *) threads;
	VEC(struct replayed_lock *) locks;
	struct order thread_order, waiter_order, lock_order, holder_order;
	bool relink; // an edge between a thread and a lock may have changed
};

void replay_reset(struct replay *replay); // whenever the decoder is reset, and at the end
// If the tables make no sense, resets the replay and says why. Otherwise returns NULL.
const char *replay_update(struct replay *replay, struct decoder *decoder, uint64_t at_us);
