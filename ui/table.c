#include "ui/table.h"

#include <sys/param.h>

enum { MARGIN = 1, GAP = 1, ROOMY_GAP = 2 };

struct layout {
	int widths[TABLE_MAX_COLUMNS]; // 0 for a column that is left out
	int gap;
};

struct cell cell_format(const char *format, ...)
{
	struct cell cell = {0};
	va_list args;
	va_start(args, format);
	vsnprintf(cell.text, sizeof(cell.text), format, args);
	va_end(args);
	return cell;
}

size_t step_within(size_t position, long change, size_t last)
{
	position = MIN(position, last);
	if (change < 0)
		return position - MIN(position, (size_t)-change);
	return position + MIN(last - position, (size_t)change);
}

void table_deinit(struct table *table)
{
	vec_free(&table->rows);
	arena_deinit(&table->arena);
}

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	return x->rank != y->rank ? COMPARE(x->rank, y->rank) : COMPARE(x->order, y->order);
}

void table_arrange(struct table *table)
{
	if (!table->rows.count)
		return;
	vec_sort(&table->rows, compare_rows);

	const struct row *first = table->rows.at, *followed = NULL;
	vec_each (row, &table->rows)
		if (row->key == table->followed)
			followed = row;

	if (table->chosen) {
		table->selected = followed ? (size_t)(followed - first)
					   : MIN(table->selected, table->rows.count - 1);
		return;
	}
	// Until the user chooses, the selection gives way to anything more important.
	if (!followed || followed->rank > first->rank)
		followed = first;
	table->selected = (size_t)(followed - first);
	table->followed = followed->key;
}

const struct row *table_selection(const struct table *table)
{
	return table->rows.count ? &table->rows.at[table->selected] : NULL;
}

void table_move(struct table *table, long rows)
{
	if (!table->rows.count)
		return;
	table->selected = step_within(table->selected, rows, table->rows.count - 1);
	table->followed = table->rows.at[table->selected].key;
	table->chosen = true;
}

static void scroll_to_selection(struct table *table)
{
	size_t page = (size_t)table->page, count = table->rows.count;
	if (table->selected >= table->first_shown + page)
		table->first_shown = table->selected + 1 - page;
	table->first_shown = MIN(table->first_shown, table->selected);
	table->first_shown = MIN(table->first_shown, count - MIN(count, page));
}

static void measure(struct table *table, size_t shown)
{
	for (size_t c = 0; c < table->column_count; c++) {
		const struct column *column = &table->columns[c];
		int widest = MAX(table->widest[c], text_width(column->title));
		for (size_t i = 0; i < shown; i++) {
			struct cell cell =
				column->cell(table->rows.at[table->first_shown + i].item);
			int width = text_width(cell.text);
			widest = MAX(widest, width);
		}
		table->widest[c] = widest;
	}
}

static int layout_width(const struct layout *layout)
{
	int width = MARGIN - layout->gap;
	for (size_t c = 0; c < TABLE_MAX_COLUMNS; c++)
		width += layout->widths[c] ? layout->widths[c] + layout->gap : 0;
	return width;
}

static bool drop_column(const struct table *table, struct layout *layout)
{
	int highest = 0;
	size_t victim = 0;
	for (size_t c = 0; c < table->column_count; c++) {
		if (layout->widths[c] && table->columns[c].expendable > highest) {
			highest = table->columns[c].expendable;
			victim = c;
		}
	}
	if (highest)
		layout->widths[victim] = 0;
	return highest > 0;
}

// Every column starts at its minimum, and those that want more share the rest equally.
static struct layout lay_out(const struct table *table, int width)
{
	struct layout layout = {.gap = GAP};
	for (size_t c = 0; c < table->column_count; c++)
		layout.widths[c] = MIN(table->columns[c].min_width, table->widest[c]);
	while (layout_width(&layout) > width && drop_column(table, &layout))
		;

	int spare = width - layout_width(&layout);
	for (int before = 0; spare > 0 && spare != before;) {
		before = spare;
		for (size_t c = 0; c < table->column_count && spare > 0; c++) {
			if (layout.widths[c] && layout.widths[c] < table->widest[c]) {
				layout.widths[c]++;
				spare--;
			}
		}
	}
	if (spare >= (int)table->column_count * (ROOMY_GAP - GAP))
		layout.gap = ROOMY_GAP;
	return layout;
}

// Draws the titles when row is NULL.
static void draw_cells(const struct table *table, const struct layout *layout, struct pen pen,
		       const struct row *row, enum style style)
{
	pen_fill(pen, style, " ");
	struct pen margin = pen_take(&pen, MARGIN);
	if (row && row == table_selection(table))
		pen_write(&margin, style,
			  ">"); // for terminals with neither colour nor reverse video

	for (size_t c = 0; c < table->column_count; c++) {
		if (!layout->widths[c])
			continue;
		const struct column *column = &table->columns[c];
		struct cell cell = row ? column->cell(row->item) : cell_format("%s", column->title);
		struct pen field = pen_take(&pen, layout->widths[c]);
		if (column->right_aligned)
			pen_take(&field, pen_room(field) - text_width(cell.text));
		pen_write(&field, style, cell.text);
		pen_take(&pen, layout->gap);
	}
}

void table_draw(struct table *table, struct area area, bool focused)
{
	struct area titles = area_take_top(&area, area.height > 1);
	table->page = MAX(area.height, 1);
	scroll_to_selection(table);
	size_t shown = MIN(table->rows.count - table->first_shown, (size_t)area.height);
	measure(table, shown);
	struct layout layout = lay_out(table, area.width);

	draw_cells(table, &layout, pen_at(titles, 0), NULL, STYLE_HEADING);
	for (size_t i = 0; i < shown; i++) {
		const struct row *row = &table->rows.at[table->first_shown + i];
		enum style style = row->style;
		if (row == table_selection(table))
			style = focused ? STYLE_SELECTED : STYLE_SELECTED_INACTIVE;
		draw_cells(table, &layout, pen_at(area, (int)i), row, style);
	}
}
