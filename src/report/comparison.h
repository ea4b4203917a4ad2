// A profile beside an earlier one: what changed, and whether sampling error could explain it.
#pragma once

#include "report/counterparts.h"

// Unknown without intervals, or when either profile may have missed waits.
enum change { CHANGE_UNKNOWN, CHANGE_WITHIN_ERROR, CHANGE_LESS, CHANGE_MORE };

const char *change_name(enum change change); // "unknown", "within-error", "less", "more"

struct difference {
	double seconds, low_s, high_s; // now minus base, and its 95% interval or NAN
	enum change change;
};

struct compared_row {
	// Of the keys asked for. They are today's names, for all that has a counterpart today.
	const char *names[KEY_COUNT];
	const char *base_names[KEY_COUNT]; // NULL unless it had another name in the base
	// The base's times are scaled. A side that lacks the row has the other's keys, and no time.
	struct profile_row now, base;
	bool in_now, in_base;
	struct difference differences[METRIC_COUNT];
};

struct comparison {
	VEC(struct compared_row) rows; // the largest difference in the sort metric first
	struct profile_table now, base;
	struct arena arena;
};

// What the base's times are multiplied by, so that both last equally long.
double comparison_scale(const struct profile *now, const struct baseline *base);

// Keys are as for profile_group(); with none, the one row has the totals. Threads and processes
// are known by name alone. The result must not outlive either profile.
void compare_profiles(const struct profile *now, const struct baseline *base, unsigned keys,
		      enum metric sort, struct comparison *ret);
void comparison_deinit(struct comparison *comparison);
