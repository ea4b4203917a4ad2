// The order of a table's rows, and its selection. table_draw.c puts it on the screen.
#include "ui/table.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

// A row with what it sorts by, worked out once.
struct entry {
	struct row row;
	size_t place; // to hold on to, or SIZE_MAX
	double number;
	const char *text;
	int direction;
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

void table_clear(struct table *table)
{
	table->rows.count = 0;
	arena_deinit(&table->arena);
	table->arena = (struct arena){0};
}

void table_deinit(struct table *table)
{
	table_clear(table);
	vec_free(&table->rows);
	vec_free(&table->places);
}

static bool row_shows(const struct table *table, const struct row *row, const char *text)
{
	for (size_t c = 0; c < table->column_count; c++) {
		struct cell cell = table->columns[c].cell(row->item);
		if (strcasestr(cell.text, text))
			return true;
	}
	return false;
}

void table_filter(struct table *table, const char *text)
{
	size_t kept = 0;
	vec_each (row, &table->rows)
		if (!*text || row_shows(table, row, text))
			table->rows.at[kept++] = *row;
	table->rows.count = kept;
}

static int compare_places(const void *a, const void *b)
{
	return COMPARE(((const struct place *)a)->key, ((const struct place *)b)->key);
}

static int compare_entries(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;
	if (x->place != y->place)
		return COMPARE(x->place, y->place);
	if (!isnan(x->number) != !isnan(y->number))
		return isnan(x->number) ? 1 : -1;
	int order = x->text ? strverscmp(x->text, y->text) : COMPARE(y->number, x->number);
	order = order ?: COMPARE(x->row.rank, y->row.rank) ?: COMPARE(x->row.order, y->row.order);
	return COMPARE(order, 0) * x->direction;
}

static struct entry make_entry(struct table *table, const struct row *row)
{
	struct entry entry = {*row, SIZE_MAX, .direction = table->inverted ? -1 : 1};
	if (table->held && table->places.count) {
		const struct place *place =
			bsearch(&(struct place){.key = row->key}, table->places.at,
				table->places.count, sizeof(*place), compare_places);
		entry.place = place ? place->index : SIZE_MAX;
	}
	if (!table->sorted_by || table->sorted_by > table->column_count)
		return entry;
	const struct column *column = &table->columns[table->sorted_by - 1];
	if (column->sort_key)
		entry.number = column->sort_key(row->item);
	else
		entry.text = arena_copy(&table->arena, column->cell(row->item).text);
	return entry;
}

static void sort_rows(struct table *table)
{
	VEC(struct entry) entries = {0};
	vec_each (row, &table->rows)
		vec_push(&entries, make_entry(table, row));
	vec_sort(&entries, compare_entries);
	table->places.count = 0;
	for (size_t i = 0; i < entries.count; i++) {
		table->rows.at[i] = entries.at[i].row;
		struct place place = {entries.at[i].row.key, i};
		vec_push(&table->places, place);
	}
	vec_sort(&table->places, compare_places);
	vec_free(&entries);
}

void table_arrange(struct table *table)
{
	if (!table->rows.count)
		return;
	if (!table->keeps_order)
		sort_rows(table);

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

void table_select(struct table *table, size_t index)
{
	if (index >= table->rows.count)
		return;
	table->selected = index;
	table->followed = table->rows.at[index].key;
	table->chosen = true;
}

void table_move(struct table *table, long rows)
{
	table_select(table, step_within(table->selected, rows, table->rows.count - 1));
}

bool table_search(struct table *table, const char *text, int direction)
{
	size_t count = table->rows.count;
	for (size_t i = 0; i < count; i++) {
		size_t offset = direction < 0 ? count - 1 - i : i + (size_t)direction;
		size_t index = (table->selected + offset) % count;
		if (row_shows(table, &table->rows.at[index], text)) {
			table_select(table, index);
			return true;
		}
	}
	return false;
}
