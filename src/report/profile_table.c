#include "report/profile_table.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"

enum { DEFAULT_ROWS = 40, NARROWEST_KEY = 10, GAP = 1 };

static bool continues(char byte)
{
	return (byte & 0xc0) == 0x80;
}

// Errs on the wide side: what takes three bytes or more is mostly East Asian.
static size_t columns_of(const char *text)
{
	size_t columns = 0;
	for (; *text; text++)
		columns += continues(*text) ? 0 : (unsigned char)*text >= 0xe0 ? 2 : 1;
	return columns;
}

// "map<int, int>::find(int const&)" becomes "map<>::find()".
static void drop_arguments(char *text)
{
	char *out = text;
	for (const char *at = text; *at; at++) {
		*out++ = *at;
		if ((*at != '<' && *at != '(') || at == text || at[-1] == ' ')
			continue;
		const char *end = at + 1;
		for (size_t depth = 1; *end; end++) {
			depth += *end == *at;
			if (*end == (*at == '<' ? '>' : ')') && --depth == 0)
				break;
		}
		if (*end)
			at = end - 1;
	}
	*out = '\0';
}

const char *phrase_fitted(struct page *page, const char *text, size_t columns)
{
	AUTO_FREE char *safe = escape_terminal(text);
	if (!page->style.full && columns_of(safe) > columns && strlen(safe) < 1024)
		drop_arguments(safe);
	if (page->style.full || columns_of(safe) <= columns)
		return phrase(page, "%s", safe);
	// The end tells names apart better than the namespaces at the start.
	size_t head = (columns - 2) / 3;
	const char *tail = safe + strlen(safe) - (columns - 2 - head);
	while (head && continues(safe[head]))
		head--;
	while (continues(*tail))
		tail++;
	return phrase(page, "%.*s..%s", (int)head, safe, tail);
}

static int decimals_for(double seconds)
{
	return seconds < 0.9995 ? 3 : seconds < 100 ? 2 : seconds < 1000 ? 1 : 0;
}

const char *phrase_seconds(struct page *page, double seconds)
{
	return phrase(page, "%.*f", decimals_for(seconds), seconds);
}

const char *phrase_interval(struct page *page, const struct estimate *estimate)
{
	int decimals = MIN(decimals_for(estimate->high_s), 2);
	if (!estimate->samples || isnan(estimate->high_s))
		return estimate->samples ? "unknown" : "-";
	return phrase(page, "%.*f-%.*f", decimals, estimate->low_s, decimals, estimate->high_s);
}

struct column {
	const char **cells; // the heading first
	size_t width;
};

static struct column *add_column(struct page *page, struct column *column, size_t rows,
				 const char *heading)
{
	column->cells = arena_allocate(&page->phrases, (rows + 1) * sizeof(*column->cells));
	column->cells[0] = heading;
	column->width = strlen(heading);
	return column;
}

static void set_cell(struct column *column, size_t row, const char *text)
{
	AUTO_FREE char *safe = escape_terminal(text);
	column->cells[row + 1] = text;
	column->width = MAX(column->width, columns_of(safe));
}

static const char *key_cell(struct page *page, const struct profile_row *row, enum group_key key)
{
	const char *text = row_key(row, key) ?: "-";
	pid_t id = key == KEY_THREAD ? row->tid : key == KEY_PROCESS ? row->pid : 0;
	return id ? phrase(page, "%s %d", text, id) : text;
}

static size_t add_numbers(struct page *page, const struct profile_table *table, size_t rows,
			  enum metric sort, struct column *columns)
{
	size_t count = 0;
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		struct column *column =
			add_column(page, &columns[count++], rows, metric_name(metric));
		struct column *interval =
			metric == sort ? add_column(page, &columns[count++], rows, "(95%)") : NULL;
		for (size_t i = 0; i < rows; i++) {
			const struct estimate *value = &table->rows.at[i].metrics[metric];
			set_cell(column, i,
				 value->samples ? phrase_seconds(page, value->seconds) : "-");
			if (interval)
				set_cell(interval, i, phrase_interval(page, value));
		}
	}
	struct column *samples = add_column(page, &columns[count++], rows, "samples");
	for (size_t i = 0; i < rows; i++) {
		size_t seen = table->rows.at[i].samples;
		set_cell(samples, i, phrase(page, "%s%zu", seen < ENOUGH_SAMPLES ? "*" : "", seen));
	}
	return count;
}

static void narrow_keys(struct column *columns, size_t keys, size_t count)
{
	size_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += columns[i].width + (i ? GAP : 0);
	for (; total > PAGE_COLUMNS; total--) {
		struct column *widest = columns;
		for (size_t i = 1; i < keys; i++)
			widest = columns[i].width > widest->width ? &columns[i] : widest;
		if (widest->width <= NARROWEST_KEY)
			return;
		widest->width--;
	}
}

void print_profile_table(struct page *page, const struct profile_view *view)
{
	struct profile_view uncut = *view;
	uncut.top = 0;
	struct profile_table table;
	view_group(&uncut, &table);
	size_t keys = view->key_count, all = table.rows.count;
	size_t rows = view->top ? MIN(all, view->top) : page_limit(page, all, DEFAULT_ROWS);

	struct column columns[KEY_COUNT + METRIC_COUNT + 2] = {0};
	for (size_t k = 0; k < keys; k++) {
		add_column(page, &columns[k], rows, group_key_name(view->order[k]));
		for (size_t i = 0; i < rows; i++)
			set_cell(&columns[k], i, key_cell(page, &table.rows.at[i], view->order[k]));
	}
	size_t count = keys + add_numbers(page, &table, rows, view->sort, columns + keys);
	if (!page->style.full)
		narrow_keys(columns, keys, count);

	page_gap(page);
	for (size_t i = 0; i <= rows; i++) {
		const char *line = "";
		for (size_t k = 0; k < count; k++) {
			const char *cell =
				phrase_fitted(page, columns[k].cells[i], columns[k].width);
			int spare =
				(int)(columns[k].width - MIN(columns_of(cell), columns[k].width));
			line = phrase(page, "%s%*s%s%*s", line,
				      (k ? GAP : 0) + (k < keys ? 0 : spare), "", cell,
				      k < keys ? spare : 0, "");
		}
		page_line(page, i ? INK_PLAIN : INK_HEADING, "%s", line);
	}
	if (rows < all)
		page_line(page, INK_FAINT, "... %s; --top N or --full lists more",
			  phrase_count(page, all - rows, "more row"));
	profile_table_deinit(&table);
}
