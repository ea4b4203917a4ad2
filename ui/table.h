// A scrolling table whose columns fit their contents, and whose selection follows a row's key.
#pragma once

#include "report/groups.h"
#include "ui/draw.h"

enum { TABLE_MAX_COLUMNS = 12 };

// All but text sort by their cells' numbers: the largest first, and NaN last.
enum column_shape {
	COLUMN_TEXT,
	COLUMN_NUMBER, // right-aligned
	COLUMN_BAR,    // the text, right-aligned in 4 cells, and then a bar that is full at 1
	COLUMN_STRIP,  // marks, oldest first; the oldest are left out of a narrow column
};

struct mark {
	const char *symbol; // one cell wide, and static
	enum style style;
};

struct cell {
	char text[768];
	enum style style; // STYLE_PLAIN takes the row's
	double number;
	const uint8_t *strip; // indices in marks
	const struct mark *marks;
	size_t strip_length;
};

struct cell cell_text(const char *text); // accepts NULL
struct cell cell_format(const char *format, ...) PRINTF_LIKE(1, 2);
struct cell cell_time(double since_epoch_s, const char *format); // local, as by strftime()
struct cell cell_number(double number, struct cell shown);

struct column {
	const char *title;
	enum column_shape shape;
	int min_width;
	int expendable; // on a narrow screen, the highest goes first; 0 always stays
};

struct row {
	uint64_t key; // the same for this item in every snapshot
	const void *item;
	int rank;     // lower is more important
	size_t order; // within a rank
	enum style style;
	// What the row stands for, if anything: the keys that jump to a holder or a finding use it.
	uint64_t actor_id; // as actor_key() gives it
	const struct lock *lock;
	const struct lock *awaited; // whose holder is to blame for the row
	bool is_blamed;		    // the actor itself is

	// What table_arrange() sorts by, worked out once.
	size_t place; // to hold on to, or SIZE_MAX
	double number;
	const char *text;
};

struct table {
	const struct column *columns;
	size_t column_count;
	struct cell (*cell)(const void *item, size_t column); // called only for what is needed
	const char *first_title; // if set, in place of the first column's

	VEC(struct row) rows;
	struct arena arena; // for items; emptied with the rows

	bool keeps_order; // rows stay as they were added, and cannot be sorted
	size_t sorted_by; // a column, counted from 1; 0 is by rank and order
	bool inverted;
	bool held;	      // rows keep the places that they had
	struct groups places; // the keys of the rows, in their last order

	size_t selected, first_shown;
	uint64_t followed; // the key of the selected row
	bool chosen;	   // by the user, who gets the row back if it goes and returns

	// As last drawn.
	struct area area;
	int page;		       // rows that fit
	int ends[TABLE_MAX_COLUMNS];   // the cell after each column
	int widest[TABLE_MAX_COLUMNS]; // only ever grows, so that columns do not jitter
};

void table_clear(struct table *table); // removes the rows and their items, and keeps the rest
void table_deinit(struct table *table);

void table_filter(struct table *table, const char *text); // keeps the rows that show it
// Call after replacing the rows. Sorts them, and finds the selected one again.
void table_arrange(struct table *table);

const struct row *table_selection(const struct table *table); // NULL when empty
void table_move(struct table *table, long rows);
void table_select(struct table *table, size_t index);
// Selects a row that shows text: the next (1), the previous (-1), or this one or the next (0).
bool table_search(struct table *table, const char *text, int direction);

void table_draw(struct table *table, struct area area, bool focused);
size_t table_column_at(const struct table *table, int x); // counted from 1, or 0

// position + change, kept between 0 and last.
size_t step_within(size_t position, long change, size_t last);
