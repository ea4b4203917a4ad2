// A profile for people and for other programs. The caller checks the stream for write errors.
#pragma once

#include "profile/profile.h"
#include "report/report.h"

struct baseline;
struct comparison;

struct profile_view {
	const struct profile *profile;
	const struct baseline *base;	 // to compare it with, or NULL
	enum group_key order[KEY_COUNT]; // the keys to group by, as columns
	size_t key_count;		 // 0 asks text for the overview
	enum metric sort;
	size_t top;    // rows or locks to list; 0 leaves it to the format
	bool filtered; // by thread or lock
	bool detailed; // more stacks for each lock
	struct text_style style;
};

void report_profile_text(FILE *out, const struct profile_view *view);
void report_comparison_text(FILE *out, const struct profile_view *view); // needs a base
void report_profile_json(FILE *out, const struct profile_view *view);
void report_profile_csv(FILE *out, const struct profile_view *view);
// The sort metric in microseconds. Keys that do not name code become the outermost frames.
void report_profile_folded(FILE *out, const struct profile_view *view);

// What the formats share.
// Cuts the rows to view->top, and returns how many there were.
size_t view_group(const struct profile_view *view, struct profile_table *ret);
void view_compare(const struct profile_view *view, struct comparison *ret); // keeps every row
const char *row_key(const struct profile_row *row, enum group_key key);	    // or NULL
const char **row_key_field(struct profile_row *row, enum group_key key);
