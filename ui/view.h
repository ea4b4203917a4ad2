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
	const char *name;   // on its tab
	struct table table; // with no rows
	const char *when_empty;
	const struct view_option *options;
	size_t option_count;

	// Adds the rows. It may put items in table->arena.
	void (*list)(const struct scene *scene, struct table *table);
	void (*describe)(const void *item, struct detail *detail); // whose snapshot is set
};

extern const struct view locks_view, threads_view, tree_view, blame_view;
