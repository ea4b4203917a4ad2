// Where time goes, added up from snapshots: who waited, who made them wait, and who worked while
// others were idle. docs/profiling.md defines the metrics.
#pragma once

#include "model/verdict.h"

enum metric {
	METRIC_WAIT,
	METRIC_SPIN,
	METRIC_BLAME,
	METRIC_IDLENESS,
	METRIC_WORK,
	METRIC_BLOCKED,
	METRIC_COUNT,
};

enum group_key {
	KEY_SYNC_OBJ,
	KEY_THREAD,
	KEY_FUNCTION,
	KEY_LINE,
	KEY_MODULE,
	KEY_PROCESS,
	KEY_STACK,
	KEY_LOCK_CLASS,
	KEY_ADDRESS,
	KEY_SECTION,
	KEY_REGION,
	KEY_COUNT,
};

// These go with the keys' bits.
enum {
	// With KEY_FUNCTION and KEY_LINE: where there is no source line, a row is a whole function.
	ONLY_SOURCE_LINES = 1 << KEY_COUNT,
	// With KEY_SECTION: a row for each of its lines. Function and line then lie within it.
	WITHIN_SECTION = 2 << KEY_COUNT,
	BY_BLOCKAGE = 4 << KEY_COUNT, // a row for each blockage and kind
};

// What blocked time means.
enum blockage {
	NOT_BLOCKED,
	BLOCKED_HELD_UP,      // it has work, and waits its turn or for a result
	BLOCKED_IDLE,	      // a pool without work, a timer, or a main thread that awaits the end
	BLOCKED_UNCLASSIFIED, // in a wait that may be for a lock
	BLOCKAGE_COUNT,
};

extern const char *const blockage_names[];

const char *metric_name(enum metric metric);	// "wait"
const char *group_key_name(enum group_key key); // "sync-obj"

#define UNKNOWN_HOLDER "(unknown holder)"
#define UNKNOWN_REGION "(unknown region)"

struct profile_options {
	// Seconds from the start of each source; to_s of 0 is its end.
	double from_s, to_s;
	// Shell patterns for names, or ids and addresses. A row is kept if its thread matches any
	// of the first and its lock any of the second; an empty list matches all. They must outlive
	// the profile.
	const char *const *threads, *const *locks;
	size_t thread_count, lock_count;
	bool timeline;
};

struct profile *profile_create(const struct profile_options *options);
void profile_destroy(struct profile *profile); // accepts NULL

// Begins another recording, to be merged with those before it.
void profile_next_source(struct profile *profile);

// Adds a sample that stands for the weight_s seconds up to at_s.
void profile_add(struct profile *profile, const struct snapshot *snapshot, double at_s,
		 double weight_s);

// Ends the last source: ranks that were recorded apart get each other's idleness.
void profile_finish(struct profile *profile);

// Adds to the summary's warnings, unless it is there already.
void profile_warn(struct profile *profile, const char *text);

// One thread held a lock while it waited for another.
struct lock_order {
	const char *held, *wanted, *thread;
	pid_t tid;
	struct stack *stack;
	size_t samples;
};

struct inversion {
	struct lock_order one, other; // the same two locks, in opposite orders
};

// A member of a cycle; or a direct waiter or the root of another finding.
struct seen_member {
	const char *name, *process; // the process only if the sample had several
	const char *doing;
	const char *wanted, *relation, *holder; // "accounts[1].lock", "held by", "4122 (teller-1)"
	const char *inferred;			// why, if that holder was
	bool is_root;
	const struct stack *stack;
};

struct seen_finding {
	const struct finding_kind *kind;
	const char *summary, *next;
	double at_s;		     // when it was first seen
	struct seen_member *members; // the root first; a cycle whole and in order
	size_t member_count, more_waiters;
};

enum { TIMELINE_SLOTS = 256, MAX_TIMELINES = 4096 };

struct thread_timeline {
	const char *name, *process;
	pid_t pid, tid;
	float seconds[TIMELINE_SLOTS][ACTIVITY_COUNT];
	const char *lock[TIMELINE_SLOTS]; // one that it waited for in each slot, or NULL
};

// All of it lasts until the profile is next changed.
struct profile_summary {
	double duration_s; // of the longest source, within the time range
	double time;	   // of the first sample, in seconds since the epoch
	size_t sources, samples, threads;
	const char *sampler; // "perf", or "perf, ptrace" if the samples differ; or NULL
	// Samples with no finding in which something went unseen, and in which that could hide
	// waits; and what it was in one of each, with the next step.
	struct unseen_samples {
		size_t count;
		size_t passing; // more, in which it was only a thread that had yet to run
		char text[1024], passing_text[1024];
	} undecided, blind;
	double total_s[METRIC_COUNT];
	double idle_s; // idleness, and also the time that nobody was at work to be charged with
	VEC(const char *) processes; // "bank (pid 4120 on host)"
	VEC(struct inversion) inversions;
	VEC(struct seen_finding) findings;
	VEC(const char *) warnings;
	VEC(struct thread_timeline *) timelines; // if asked for
	double timeline_start_s, slot_s;
};

const struct profile_options *profile_options(const struct profile *profile);
const struct profile_summary *profile_summary(const struct profile *profile);

// Why waits may have gone unseen, and what to do; or NULL. With a doubt, there is no all-clear.
const char *profile_doubt(const struct profile *profile);
// As a snapshot's. What went unseen in under a tenth of the samples does not count.
enum verdict profile_verdict(const struct profile *profile);
const char *profile_undecided(const struct profile *profile); // follows CANNOT_TELL_HANG; or NULL
#define CANNOT_TELL_WAITS "Cannot tell whether threads wait for locks: %s."

enum headline_kind {
	HEADLINE_CANNOT_TELL,
	HEADLINE_CONTENTION,
	HEADLINE_BLOCKED, // threads were held up for longer than they waited for locks
	HEADLINE_UNCLASSIFIED,
	HEADLINE_IDLE,
	HEADLINE_CLEAR, // the only all-clear
};

extern const char *const headline_names[];

// Of the rows that the filters leave. A finding or a doubt goes before it.
struct headline {
	enum headline_kind kind;
	char text[1280]; // whole sentences, with names from the target
	double blocked_s[BLOCKAGE_COUNT];
	bool has_serial_sections; // the idleness is worth listing
	double notable_s;	  // less time than this is not worth a mention
};

struct headline profile_headline(const struct profile *profile);

static inline int seconds_decimals(double seconds)
{
	return seconds < 0.9995 ? 3 : seconds < 100 ? 2 : seconds < 1000 ? 1 : 0;
}

struct estimate {
	double seconds;
	double low_s, high_s; // a 95% interval; NAN when the profile is too short to give one
	size_t samples;
};

// Fewer samples than this say little.
enum { ENOUGH_SAMPLES = 10 };

// The fields of keys that were not asked for are NULL or 0, as is what is unknown.
struct profile_row {
	const char *sync_obj, *kind; // for work and idleness, the lock that was held, if any
	const char *thread;
	pid_t tid; // 0 when the row merges several sources
	const char *function;
	const char *line; // "bank.c:41", or "bank+0x1234" without debug information
	const char *module;
	const char *process;
	pid_t pid;
	const char *folded;	// for KEY_STACK: its functions, outermost first, joined by ';'
	const char *lock_class; // "shards[].lock", "Account::mu" or "mutex in put"; kind comes too
	const char *address;	// "0x55d0c0df40a8", in the process lock_pid
	pid_t lock_pid;
	// The function that holds the lock; for a waiter, the one that takes it or waits.
	const char *section;
	const char *section_line; // with WITHIN_SECTION: "bank.c:41"
	const char *region;	  // "solve (solver.c:12)"
	enum blockage blockage;
	// For KEY_LOCK_CLASS: how many locks the row has, and the one that was waited for longest.
	size_t instances;
	const char *hottest;
	double hottest_share; // of wait and blocked time, or failing those of blame; or NAN
	// The row's weightiest stack, whatever the keys; NULL for an unknown holder.
	const struct stack *stack;
	const struct frame *own_frame, *section_frame; // in that stack; or NULL

	struct estimate metrics[METRIC_COUNT];
	size_t samples;
	size_t waits;	 // how many distinct waits were seen; short ones fall between samples
	double unheld_s; // the part of blame for which the lock was free, or changing hands
};

// The share of a region's thread time that is lost at its barriers; NAN if it has none.
static inline double row_imbalance(const struct profile_row *row)
{
	double blocked_s = row->metrics[METRIC_BLOCKED].seconds;
	double all_s =
		blocked_s + row->metrics[METRIC_WORK].seconds + row->metrics[METRIC_WAIT].seconds;
	return row->region && all_s > 0 ? blocked_s / all_s : NAN;
}

struct profile_table {
	unsigned keys; // a bit for each enum group_key
	VEC(struct profile_row) rows;
	struct arena arena;
};

// Rows come in order of sort, largest first. The table must not outlive the profile.
void profile_group(const struct profile *profile, unsigned keys, enum metric sort,
		   struct profile_table *ret);
// Only what was charged with that metric, so that a row's stack is one that earned it.
void profile_group_metric(const struct profile *profile, unsigned keys, enum metric metric,
			  struct profile_table *ret);
void profile_table_sort(struct profile_table *table, enum metric sort);
void profile_table_deinit(struct profile_table *table);
