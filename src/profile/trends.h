// The recent past of a target, for a view that shows one snapshot at a time.
#pragma once

#include "profile/profile.h"

enum { TREND_POINTS = 240, STRIP_SLOTS = 40 };
#define TREND_STEP_S 0.5 // what one point of the series, or one slot of a strip, covers

// Threads that want to run are those that work, wait for a lock or spin on one.
struct lock_trend {
	uint64_t key;
	double share;	// of the recent time of threads that want to run, spent waiting for it
	double quiet_s; // since it last had a waiter; 0 if it has one now
	// While it has none: the lock as it was when it had, in a snapshot of its own that has only
	// its holders and first waiters. Otherwise NULL, as it also is if too many locks are quiet.
	struct snapshot *last;
	size_t last_waiters;
};

struct actor_trend {
	uint64_t key;
	double cpu; // 1 is a whole CPU; NAN until known
	// What it mostly did in each step, oldest first: an enum actor_activity, or ACTIVITY_COUNT
	// from before it was seen.
	uint8_t strip[STRIP_SLOTS];
};

// Immutable, so any thread may read it.
struct trends {
	atomic_size_t references;
	// The share of the time of threads that want to run that went on locks, oldest first.
	float contention[TREND_POINTS];
	size_t point_count;
	VEC(struct lock_trend) locks;	// by key; those of ROLE_LOCK that lately had waiters
	VEC(struct actor_trend) actors; // by key; those of the last snapshot
	struct profile *profile;	// of the last 20 to 30 seconds, without intervals
};

struct trend_tracker *trend_tracker_create(void);
void trend_tracker_destroy(struct trend_tracker *tracker); // accepts NULL

// Adds a sample that stands for the weight_s seconds up to at_s, and may keep a reference to it. A
// weight of 0, as of a first sample, counts as a usual one. If time goes back, all is forgotten.
void trends_add(struct trend_tracker *tracker, const struct snapshot *snapshot, double at_s,
		double weight_s);

// Each returns one reference, which outlasts the tracker.
NEVER_NULL struct trends *trends_take(const struct trend_tracker *tracker);
NEVER_NULL struct trends *trends_of(const struct snapshot *snapshot); // of that one sample

struct trends *trends_retain(struct trends *trends); // accepts NULL
void trends_release(struct trends *trends);	     // accepts NULL

// NULL if there is none, or if trends is NULL.
const struct lock_trend *trends_lock(const struct trends *trends, uint64_t key);
const struct actor_trend *trends_actor(const struct trends *trends, uint64_t key);
