// The order of a table's rows, and its selection. table_draw.c puts it on the screen.
#include "ui/table.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

struct cell cell_format(const char *format, ...)
{
	struct cell cell = {0};
	va_list args;
	va_start(args, format);
	vsnprintf(cell.text, sizeof(cell.text), format, args);
	va_end(args);
	return cell;
}

struct cell cell_text(const char *text)
{
	return cell_format("%s", text ?: "");
}

struct cell cell_time(double since_epoch_s, const char *format)
{
	time_t when = fabs(since_epoch_s) < 1e12 ? (time_t)since_epoch_s : 0;
	struct tm local;
	struct cell cell = {.text = "?"};
	if (localtime_r(&when, &local))
		strftime(cell.text, sizeof(cell.text), format, &local);
	return cell;
}

struct cell cell_number(double number, struct cell shown)
{
	shown.number = number;
	return shown;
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
}

void table_deinit(struct table *table)
{
	table_clear(table);
	vec_free(&table->rows);
	groups_deinit(&table->places);
}

static bool row_shows(const struct table *table, const struct row *row, const char *text)
{
	for (size_t c = 0; c < table->column_count; c++)
		if (strcasestr(table->cell(row->item, c).text, text))
			return true;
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

static int compare_rows(const void *a, const void *b, void *inverted)
{
	const struct row *x = a, *y = b;
	if (x->place != y->place)
		return COMPARE(x->place, y->place);
	if (!isnan(x->number) != !isnan(y->number))
		return isnan(x->number) ? 1 : -1;
	int order = x->text ? strverscmp(x->text, y->text) : COMPARE(y->number, x->number);
	order = order ?: COMPARE(x->rank, y->rank) ?: COMPARE(x->order, y->order);
	return *(bool *)inverted ? COMPARE(0, order) : order;
}

static void prepare_to_sort(struct table *table, struct row *row)
{
	const struct group *place = table->held ? groups_find(&table->places, row->key) : NULL;
	row->place = place ? place->index : SIZE_MAX;
	if (!table->sorted_by || table->sorted_by > table->column_count)
		return;
	struct cell cell = table->cell(row->item, table->sorted_by - 1);
	row->number = cell.number;
	if (table->columns[table->sorted_by - 1].shape == COLUMN_TEXT)
		row->text = arena_copy(&table->arena, cell.text);
}

static void sort_rows(struct table *table)
{
	vec_each (row, &table->rows)
		prepare_to_sort(table, row);
	qsort_r(table->rows.at, table->rows.count, sizeof(struct row), compare_rows,
		&table->inverted);
	groups_deinit(&table->places);
	vec_each (row, &table->rows)
		groups_add(&table->places, row->key, NULL);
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
