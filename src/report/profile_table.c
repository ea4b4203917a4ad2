#include "report/profile_table.h"

#include <string.h>
#include <sys/param.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/escape.h"

enum { DEFAULT_ROWS = 40, NARROWEST_KEY = 10, GAP = 1, MAX_COLUMNS = KEY_COUNT + METRIC_COUNT + 2 };

static size_t columns_of(const char *escaped)
{
	return (size_t)u8_strwidth((const uint8_t *)escaped, "UTF-8");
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
	const uint8_t *start = (uint8_t *)safe, *tail = start + strlen(safe) - (columns - 2 - head);
	const uint8_t *head_end = u8_check(start, head) ?: start + head; // whole characters only
	while (u8_strmblen(tail) < 0)
		tail++;
	return phrase(page, "%.*s..%s", (int)(head_end - start), safe, tail);
}

const char *phrase_seconds(struct page *page, double seconds)
{
	return phrase(page, "%.*f", seconds_decimals(seconds), seconds);
}

const char *phrase_interval(struct page *page, const struct estimate *estimate)
{
	int decimals = MIN(seconds_decimals(estimate->high_s), 2);
	if (!estimate->samples || isnan(estimate->high_s))
		return estimate->samples ? "unknown" : "-";
	return phrase(page, "%.*f-%.*f", decimals, estimate->low_s, decimals, estimate->high_s);
}

// The heading, or a row. Keys come first.
struct line {
	const char *cells[MAX_COLUMNS];
	size_t count;
};

static struct line heading_line(const struct profile_view *view)
{
	struct line line = {0};
	for (size_t k = 0; k < view->key_count; k++)
		line.cells[line.count++] = group_key_name(view->order[k]);
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		line.cells[line.count++] = metric_name(metric);
		if (metric == view->sort)
			line.cells[line.count++] = "(95%)";
	}
	line.cells[line.count++] = "samples";
	return line;
}

static struct line row_line(struct page *page, const struct profile_view *view,
			    const struct profile_row *row)
{
	struct line line = {0};
	for (size_t k = 0; k < view->key_count; k++) {
		enum group_key key = view->order[k];
		AUTO_FREE char *text = escape_terminal(row_key(row, key) ?: "-");
		pid_t id = key == KEY_THREAD ? row->tid : key == KEY_PROCESS ? row->pid : 0;
		line.cells[line.count++] = phrase(page, id ? "%s %d" : "%s", text, id);
	}
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const struct estimate *value = &row->metrics[metric];
		line.cells[line.count++] =
			value->samples ? phrase_seconds(page, value->seconds) : "-";
		if (metric == view->sort)
			line.cells[line.count++] = phrase_interval(page, value);
	}
	line.cells[line.count++] =
		phrase(page, "%s%zu", row->samples < ENOUGH_SAMPLES ? "*" : "", row->samples);
	return line;
}

static void narrow_keys(size_t *widths, size_t keys, size_t count)
{
	size_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += widths[i] + (i ? GAP : 0);
	for (; total > PAGE_COLUMNS; total--) {
		size_t widest = 0;
		for (size_t i = 1; i < keys; i++)
			widest = widths[i] > widths[widest] ? i : widest;
		if (widths[widest] <= NARROWEST_KEY)
			return;
		widths[widest]--;
	}
}

void print_profile_table(struct page *page, const struct profile_view *view)
{
	struct profile_table table;
	size_t keys = view->key_count, all = view_group(view, &table);
	size_t rows = view->top ? table.rows.count : page_limit(page, all, DEFAULT_ROWS);
	AUTO_FREE struct line *lines = allocate(rows + 1, sizeof(*lines));
	size_t widths[MAX_COLUMNS] = {0};
	for (size_t i = 0; i <= rows; i++) {
		lines[i] = i ? row_line(page, view, &table.rows.at[i - 1]) : heading_line(view);
		for (size_t k = 0; k < lines[i].count; k++)
			widths[k] = MAX(widths[k], columns_of(lines[i].cells[k]));
	}
	if (!page->style.full)
		narrow_keys(widths, keys, lines->count);

	page_gap(page);
	for (size_t i = 0; i <= rows; i++) {
		const char *text = "";
		for (size_t k = 0; k < lines[i].count; k++) {
			const char *cell = phrase_fitted(page, lines[i].cells[k], widths[k]);
			int spare = (int)(widths[k] - MIN(columns_of(cell), widths[k]));
			text = phrase(page, "%s%*s%s%*s", text,
				      (k ? GAP : 0) + (k < keys ? 0 : spare), "", cell,
				      k < keys ? spare : 0, "");
		}
		page_line(page, i ? INK_PLAIN : INK_HEADING, "%s", text);
	}
	if (rows < all)
		page_line(page, INK_FAINT, "... %s; --top N or --full lists more",
			  phrase_count(page, all - rows, "more row"));
	profile_table_deinit(&table);
}
