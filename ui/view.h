// One way to list a snapshot. A new view is one file, and one row of the table in state.c.
#pragma once

#include "ui/detail.h"
#include "ui/table.h"

struct trends;

enum { VIEW_MAX_OPTIONS = 4 };

// What a view shows. It outlives the rows and the detail that are made from it.
struct scene {
	const struct snapshot *snapshot;
	const struct trends *trends;	  // never NULL
	size_t choices[VIEW_MAX_OPTIONS]; // for each of the view's options, the index of its value
};

// A key of a view's own, which steps through values. The bar shows the current one.
struct view_option {
	char key;	  // g and m are free
	const char *help; // "group by another thing"
	const char *const *values;
	size_t value_count;
};

struct view {
	const char *name; // on its tab
	const struct column *columns;
	size_t column_count;
	const char *when_empty;
	bool keeps_order; // rows stay in the order in which they were added, and cannot be sorted
	const struct view_option *options;
	size_t option_count;

	// Adds the rows. It may put items in table->arena, and replace table->columns.
	void (*list)(const struct scene *scene, struct table *table);
	void (*describe)(const struct scene *scene, const void *item, struct detail *detail);
};

extern const struct view locks_view, threads_view, tree_view, blame_view;
