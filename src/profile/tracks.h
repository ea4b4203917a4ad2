// What each thread did when, sample by sample, and whom it waited for.
#pragma once

#include "base/hash.h"
#include "profile/profile.h"

enum { MAX_TRACK_EVENTS = 1000000 }; // slices and arrows; about as many as a viewer opens

// Times count from the start of the track's source. Names and stacks are the profile's.
struct track {
	UT_hash_handle hh;
	struct track_key {
		size_t source;
		uint64_t pid, actor;
	} key;
	const char *name, *process, *host;
	pid_t tid;	// 0 for a coroutine
	double start_s; // of its source, since the epoch
	size_t number;	// from 0

	size_t last_slice; // its index plus 1
	size_t last_sample;
	uint64_t arrows_to; // a hash of the holders that the last slice has arrows to
};

// Samples in a row in which it did the same.
struct slice {
	const struct track *track;
	double from_s, to_s;
	enum actor_activity activity;
	const char *lock, *kind; // that it waits for, or NULL
	uint64_t lock_key;
	const char *held; // a lock that it held when the stack was taken, or NULL
	const struct stack *stack;
	size_t samples;
};

struct arrow {
	const struct track *waiter, *holder;
	double at_s; // within a slice of each
	const char *lock;
	bool inferred;
};

// A finding, when it appears.
struct track_mark {
	double start_s, at_s;
	const char *kind, *summary;
};

// Zeroed, it is empty.
struct tracks {
	struct track *all;
	VEC(struct slice) slices;
	VEC(struct arrow) arrows;
	VEC(struct track_mark) marks;
	size_t last_sample;
};

// Call it after profile_add() of the same sample, whose filters it follows. False beyond
// MAX_TRACK_EVENTS.
bool tracks_add(struct tracks *tracks, struct profile *profile, const struct snapshot *snapshot,
		double start_s, double at_s, double weight_s);
void tracks_deinit(struct tracks *tracks);
