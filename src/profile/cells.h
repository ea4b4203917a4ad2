// The inside of a profile: its finest rows, which every grouping is made from.
#pragma once

#include "model/keyed.h"
#include "profile/profile.h"

// Time is cut into at most this many batches, which widen as it passes.
enum { MAX_BATCHES = 64 };

// About 1 GiB. A small recording can unpack to any number of frames.
enum { MAX_KEPT_FRAMES = 16 << 20 };

// Past so many cells, new locks are no longer told apart by address.
enum { MAX_CELLS_BY_ADDRESS = 1 << 18 };

enum { NO_FRAME = -1, MAX_COUNTED_AGE_S = 2 };

// What a blocked actor waits for, as far as its kind tells.
enum event_sort {
	EVENT_NONE,
	EVENT_ANY,    // work, its turn, or a thread's end
	EVENT_RESULT, // a future, or whatever a yield loop awaits
	EVENT_TEAM,   // the others, at a barrier or in MPI
	EVENT_POOL,   // work
	EVENT_UNKNOWN,
};

struct sample {
	struct profile *profile;
	const struct snapshot *snapshot;
	double at_s, weight_s;
	unsigned batch;
};

// An actor of one source. One that changes its name becomes another.
struct account {
	UT_hash_handle hh;
	struct account_key {
		size_t source;
		const char *name; // in the profile's names
		pid_t pid, tid;
	} key;
	const char *process;
	bool is_wanted; // by the filter
	struct thread_timeline *timeline;
	double stackless_s; // ready to run, with no stack
	double busy_s;	    // at work, or waiting for a lock

	// What it was doing in the last sample, which it most likely still is.
	struct cell *cell;
	uint64_t lock_key;
	size_t sample;
	int frame; // of its section, as the snapshot had it
	enum actor_activity activity;
};

struct batch {
	unsigned index;
	double seconds[METRIC_COUNT];
};

struct cell {
	UT_hash_handle hh;
	struct cell_key {
		const struct account *account;	  // NULL for an unknown holder
		const char *lock, *kind, *region; // in the profile's names; or NULL
		struct stack *stack; // in the profile's stacks; NULL for an unknown holder
		uint64_t address;    // of the lock, or 0
		pid_t lock_pid;
		int own, section; // frames of the stack, or NO_FRAME
		enum event_sort event;
	} key;
	VEC(struct batch) batches;
	double seconds[METRIC_COUNT]; // in all of them
	size_t metric_samples[METRIC_COUNT];
	size_t samples, waits;
	double unheld_s;
	double age_sum,
		timed_s; // blocked time: weighted by the age of the wait, and with a timeout
	size_t last_sample[METRIC_COUNT + 1]; // so that none is counted twice
};

struct order {
	UT_hash_handle hh;
	struct order_key {
		uint64_t held, wanted;
	} key;
	struct lock_order seen;
	bool only_reads;  // it holds the first, and wants the second, as a reader
	size_t inversion; // its place in the summary, from 1; 0 if it has none
	bool is_other;
};

struct rank_slot {
	UT_hash_handle hh;
	int64_t key;		 // a few milliseconds of the time of day
	double waiting, working; // threads, over all ranks
};

// Work of a rank, whose idleness is not known until the other ranks have been read.
struct rank_share {
	const struct rank_slot *slot;
	struct cell *cell;
	double at_s, seconds;
	size_t sample;
};

struct profile {
	struct profile_options options;
	struct profile_summary summary;
	struct arena arena;
	struct keyed *names;
	void *stacks;	    // a tree for tsearch()
	size_t kept_frames; // in those
	struct account *accounts;
	VEC(struct account *) recent; // by index in the last snapshot
	struct cell *cells;
	struct order *orders;
	struct keyed *announced; // findings, warnings and processes that the summary has
	size_t hangs, stalls;	 // among its findings
	struct keyed *surveyed, *system_libraries, *takers; // places.c
	struct keyed *regions; // regions.c: by the call that enters each
	struct only_region {
		size_t sample;
		pid_t pid;
		const char *name;
	} only_region; // the last one found
	struct rank_slot *rank_slots;
	VEC(struct rank_share) rank_shares;

	double busy_s, stackless_s, most_stackless_s; // of all accounts, and of the worst

	double batch_s;
	double batch_weights[MAX_BATCHES]; // the time sampled in each, over all sources
	double source_duration_s;
};

// The profile's own copies, equal as pointers when they are equal. Past MAX_KEPT_FRAMES, a new
// stack is cut down to its own frame.
const char *profile_name(struct profile *profile, const char *text);
struct stack *profile_stack(struct profile *profile, struct stack *stack);
const char *profile_lock_name(struct profile *profile, const struct lock *lock);

struct account *profile_account(struct profile *profile, const struct snapshot *snapshot,
				const struct actor *actor);
// The key's names and stack may be anybody's.
struct cell *profile_cell(struct profile *profile, struct cell_key key);
void cell_add(struct profile *profile, struct cell *cell, unsigned batch, enum metric metric,
	      double seconds);
double cell_seconds(const struct cell *cell, enum metric metric);
// How much of a lock's name says what it is, if the rest only says where: "mutex in put (a.c:3)",
// "shards+0x40" or "mutex 0x55d0c0df40a8". Otherwise 0.
size_t stem_length(const char *name, uint64_t address);
struct label without_indices(const char *name); // "shards[].lock"
bool profile_wants_lock(const struct profile *profile, const struct lock *lock);
// Whether the actor held a real lock when its stack was taken.
bool is_in_section(const struct actor *actor, const struct lock *lock); // orders.c
// True the first time for each text.
bool profile_announce(struct profile *profile, const char *text);

// The batch for that time, after widening them all if it lies beyond the last.
unsigned profile_batch(struct profile *profile, double at_s);

void doubts_add(const struct sample *sample);
void findings_add(struct profile *profile, const struct snapshot *snapshot, double at_s);
// places.c
void note_system_libraries(struct profile *profile, const struct process *process);
// Sets own and section, given the frame that waits for the lock or else holds it, or NO_FRAME.
void place_cell(struct profile *profile, struct cell_key *key, const struct lock *lock, int frame,
		bool waits);
// regions.c
const char *region_of(const struct sample *sample, const struct actor *actor); // or NULL
// Whether its stack would be the same in another region, as at a barrier or after a tail call.
bool region_is_told_by_others(const struct actor *actor);

// ranks.c: a thread of a rank that works, in that cell, or else is in MPI.
void ranks_add(struct profile *profile, const struct sample *sample, struct cell *working);
void orders_add(struct profile *profile, const struct actor *waiter); // orders.c
void timeline_add(struct profile *profile, struct account *account, const struct actor *actor,
		  double at_s, double weight_s); // timeline.c
// merge.c: adds another stretch of the same source. Batches, and so intervals, are not kept.
void profile_merge_totals(struct profile *profile, const struct profile *other);
