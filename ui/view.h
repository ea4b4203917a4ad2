// One way to list a snapshot. A new view is one file, and one row of the table in ui.c.
#pragma once

#include "ui/detail.h"
#include "ui/table.h"

struct view {
	const struct column *columns;
	size_t column_count;
	const char *when_empty;
	void (*list)(const struct snapshot *snapshot, struct table *table); // adds the rows
	void (*describe)(const void *item, struct detail *detail);	    // a row's item
};

extern const struct view locks_view;
