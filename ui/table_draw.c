// Fits a table's columns to the screen, and draws it.
#include <sys/param.h>

#include "ui/table.h"

enum { MARGIN = 1, GAP = 1, ROOMY_GAP = 2, BAR_LABEL = 4, BAR_LENGTH = 10, NAME_WIDTH = 24 };

struct layout {
	int widths[TABLE_MAX_COLUMNS]; // 0 for a column that is left out
	int gap;
};

static void scroll_to_selection(struct table *table)
{
	size_t page = (size_t)table->page, count = table->rows.count;
	if (table->selected >= table->first_shown + page)
		table->first_shown = table->selected + 1 - page;
	table->first_shown = MIN(table->first_shown, table->selected);
	table->first_shown = MIN(table->first_shown, count - MIN(count, page));
}

static const char *title_of(const struct table *table, size_t column)
{
	return column == 0 && table->first_title ? table->first_title
						 : table->columns[column].title;
}

static int cell_width(enum column_shape shape, struct cell cell)
{
	if (shape == COLUMN_BAR && *cell.text)
		return BAR_LABEL + 1 + BAR_LENGTH;
	return shape == COLUMN_STRIP ? (int)cell.strip_length : text_width(cell.text);
}

static void measure(struct table *table, size_t shown)
{
	for (size_t c = 0; c < table->column_count; c++) {
		int widest = MAX(table->widest[c], text_width(title_of(table, c)));
		for (size_t i = table->first_shown; i < table->first_shown + shown; i++) {
			struct cell cell = table->cell(table->rows.at[i].item, c);
			int width = cell_width(table->columns[c].shape, cell);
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
		if (layout->widths[c] && table->columns[c].expendable > highest &&
		    table->sorted_by != c + 1) {
			highest = table->columns[c].expendable;
			victim = c;
		}
	}
	if (highest)
		layout->widths[victim] = 0;
	return highest > 0;
}

// Shares spare cells equally among the columns that want more. Returns what is left.
static int widen_columns(const struct table *table, struct layout *layout, int spare,
			 bool only_names)
{
	for (int before = 0; spare > 0 && spare != before;) {
		before = spare;
		for (size_t c = 0; c < table->column_count && spare > 0; c++) {
			int *width = &layout->widths[c];
			bool passed = only_names &&
				      (table->columns[c].expendable || *width >= NAME_WIDTH);
			if (!passed && *width && *width < table->widest[c]) {
				++*width;
				spare--;
			}
		}
	}
	return spare;
}

// Every column starts at its minimum. Those that always stay, and so name the row, grow first.
static struct layout lay_out(const struct table *table, int width)
{
	struct layout layout = {.gap = GAP};
	for (size_t c = 0; c < table->column_count; c++)
		layout.widths[c] = MIN(table->columns[c].min_width, table->widest[c]);
	while (layout_width(&layout) > width && drop_column(table, &layout))
		;

	int spare = width - layout_width(&layout);
	spare = widen_columns(table, &layout, spare, true);
	spare = widen_columns(table, &layout, spare, false);
	if (spare >= (int)table->column_count * (ROOMY_GAP - GAP))
		layout.gap = ROOMY_GAP;
	return layout;
}

static void draw_cell(struct pen field, enum column_shape shape, const struct cell *cell,
		      enum style style, bool own_styles)
{
	if (own_styles && cell->style != STYLE_PLAIN)
		style = cell->style;
	if (shape == COLUMN_NUMBER || shape == COLUMN_BAR)
		pen_take(&field, (shape == COLUMN_BAR ? BAR_LABEL : pen_room(field)) -
					 text_width(cell->text));
	pen_write(&field, style, cell->text);
	if (shape == COLUMN_BAR && *cell->text) {
		pen_take(&field, 1);
		double length = fmin(cell->number, 1) * pen_room(field);
		for (int i = 0; i < length && pen_room(field) > 0; i++)
			pen_write(&field, style, theme_bar(length - i));
	}
	size_t shown = MIN(cell->strip_length, (size_t)pen_room(field));
	for (size_t i = cell->strip_length - shown; i < cell->strip_length; i++) {
		struct mark mark = cell->marks[cell->strip[i]];
		pen_write(&field, own_styles ? mark.style : style, mark.symbol);
	}
}

static void draw_title(const struct table *table, size_t column, struct pen field, struct pen gap)
{
	enum column_shape shape = table->columns[column].shape;
	bool sorted = table->sorted_by == column + 1;
	if (shape == COLUMN_NUMBER)
		pen_take(&field, pen_room(field) - text_width(title_of(table, column)));
	pen_write(&field, sorted ? STYLE_SELECTED : STYLE_HEADING, title_of(table, column));
	gap.x = field.x;
	bool descending = (shape == COLUMN_TEXT) == table->inverted;
	if (sorted)
		pen_write(&gap, STYLE_SELECTED,
			  theme_glyph(descending ? GLYPH_DESCENDING : GLYPH_ASCENDING));
}

static void draw_titles(struct table *table, const struct layout *layout, struct pen pen)
{
	pen_fill(pen, STYLE_HEADING, " ");
	pen_take(&pen, MARGIN);
	for (size_t c = 0; c < table->column_count; c++) {
		if (layout->widths[c]) {
			struct pen field = pen_take(&pen, layout->widths[c]);
			draw_title(table, c, field, pen_take(&pen, layout->gap));
		}
		table->ends[c] = pen.x;
	}
}

static void draw_row(const struct table *table, const struct layout *layout, struct pen pen,
		     const struct row *row, bool focused)
{
	bool selected = row == table_selection(table);
	enum style style = !selected ? row->style
			   : focused ? STYLE_SELECTED
				     : STYLE_SELECTED_INACTIVE;
	pen_fill(pen, style, " ");
	struct pen margin = pen_take(&pen, MARGIN);
	if (selected) // for terminals with neither colour nor reverse video
		pen_write(&margin, style, ">");

	for (size_t c = 0; c < table->column_count; c++) {
		if (!layout->widths[c])
			continue;
		struct cell cell = table->cell(row->item, c);
		draw_cell(pen_take(&pen, layout->widths[c]), table->columns[c].shape, &cell, style,
			  !selected || !focused);
		pen_take(&pen, layout->gap);
	}
}

void table_draw(struct table *table, struct area area, bool focused)
{
	struct area titles = area_take_top(&area, area.height > 1);
	table->area = area;
	table->page = MAX(area.height, 1);
	scroll_to_selection(table);
	size_t shown = MIN(table->rows.count - table->first_shown, (size_t)area.height);
	measure(table, shown);
	struct layout layout = lay_out(table, area.width);

	draw_titles(table, &layout, pen_at(titles, 0));
	for (size_t i = 0; i < shown; i++)
		draw_row(table, &layout, pen_at(area, (int)i),
			 &table->rows.at[table->first_shown + i], focused);
}

size_t table_column_at(const struct table *table, int x)
{
	for (size_t c = 0; c < table->column_count; c++)
		if (x < table->ends[c])
			return c + 1;
	return 0;
}
