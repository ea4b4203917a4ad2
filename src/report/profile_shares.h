// The lists of the text overview: who or what has which share of a metric, and their stacks.
#pragma once

#include "report/profile_table.h"

enum {
	BY_PLACE = 1 << KEY_FUNCTION | 1 << KEY_LINE | ONLY_SOURCE_LINES,
	BY_SECTION_LINE = 1 << KEY_SECTION | WITHIN_SECTION,
};

struct shares {
	const char *title;
	const struct profile_table *table;
	enum metric metric;
	// Only the rows with this one's lock class, section, region and blockage, where it has
	// them.
	struct profile_row of;
	// What ran within each row, and the metric that it was charged with; or NULL.
	const struct profile_table *within;
	enum metric within_metric;
};

void print_shares(struct page *page, const struct profile_view *view, struct shares shares);
// The weightiest, from a table by stack. The title says what they are: "Holding".
void print_share_stacks(struct page *page, const struct profile_view *view, struct shares shares);
// At most limit frames, among them the row's own and its section's.
void print_row_stack(struct page *page, const struct profile_row *row, size_t limit);
