// A profile's rows for other programs: JSON, CSV and folded stacks.
#include <string.h>

#include "base/escape.h"
#include "report/comparison.h"
#include "report/profile_report.h"

static unsigned key_bits(const struct profile_view *view)
{
	unsigned keys = 0;
	for (size_t i = 0; i < view->key_count; i++)
		keys |= 1U << view->order[i];
	return keys;
}

size_t view_group(const struct profile_view *view, struct profile_table *ret)
{
	profile_group(view->profile, key_bits(view), view->sort, ret);
	size_t all = ret->rows.count;
	ret->rows.count = view->top && view->top < all ? view->top : all;
	return all;
}

void view_compare(const struct profile_view *view, struct comparison *ret)
{
	compare_profiles(view->profile, view->base, key_bits(view), view->sort, ret);
}

// How one format spells the fields of a row.
struct fields {
	FILE *out;
	enum { AS_JSON, AS_CSV, AS_CSV_HEADER } style;
	size_t count;
};

// Returns whether the value is to follow.
static bool put_name(struct fields *fields, const char *name, const char *suffix)
{
	if (fields->count++)
		fputs(fields->style == AS_JSON ? ", " : ",", fields->out);
	if (fields->style != AS_CSV)
		fprintf(fields->out, fields->style == AS_JSON ? "\"%s%s\": " : "%s%s", name,
			suffix);
	return fields->style != AS_CSV_HEADER;
}

static void write_csv_text(FILE *out, const char *raw)
{
	AUTO_FREE char *text = escape_terminal(raw);
	char first = text[strspn(text, " ")];
	// A spreadsheet would run these as formulas. Some also start a cell after a semicolon.
	fputs(first && strchr("=+-@", first) ? "\"'" : "\"", out);
	for (const char *at = text; *at; at++) {
		fputc(*at, out);
		if (*at == '"')
			fputc('"', out);
		else if (*at == ';' && strspn(at + 1 + strspn(at + 1, " \""), "=+-@"))
			fputc('\'', out);
	}
	fputc('"', out);
}

static void put_text(struct fields *fields, const char *name, const char *text)
{
	if (!put_name(fields, name, ""))
		return;
	if (fields->style == AS_JSON)
		escape_json_write(fields->out, text);
	else if (text)
		write_csv_text(fields->out, text);
}

static void put_number(struct fields *fields, const char *name, const char *suffix, int decimals,
		       double number)
{
	if (!put_name(fields, name, suffix))
		return;
	if (isfinite(number))
		fprintf(fields->out, "%.*f", decimals, number);
	else if (fields->style == AS_JSON)
		fputs("null", fields->out);
}

static void put_id(struct fields *fields, const char *name, pid_t id)
{
	put_number(fields, name, "", 0, id ? (double)id : NAN);
}

static bool view_has(const struct profile_view *view, enum group_key key)
{
	for (size_t i = 0; i < view->key_count; i++)
		if (view->order[i] == key)
			return true;
	return false;
}

static const char *key_field(enum group_key key)
{
	return key == KEY_SYNC_OBJ     ? "sync_obj"
	       : key == KEY_LOCK_CLASS ? "lock_class"
				       : group_key_name(key);
}

// With the fields that come with it.
static void put_key(struct fields *fields, const struct profile_view *view,
		    const struct profile_row *row, enum group_key key)
{
	put_text(fields, key_field(key), row_key(row, key));
	if (key == KEY_SYNC_OBJ || (key == KEY_LOCK_CLASS && !view_has(view, KEY_SYNC_OBJ)))
		put_text(fields, "kind", row->kind);
	if (key == KEY_THREAD) {
		put_id(fields, "tid", row->tid);
	} else if (key == KEY_PROCESS) {
		put_id(fields, "pid", row->pid);
	} else if (key == KEY_ADDRESS) {
		put_id(fields, "lock_pid", row->lock_pid);
	} else if (key == KEY_REGION) {
		put_number(fields, "imbalance", "", 4, row_imbalance(row));
	} else if (key == KEY_LOCK_CLASS) {
		put_number(fields, "instances", "", 0, (double)row->instances);
		put_number(fields, "hottest_share", "", 4, row->hottest_share);
	}
}

static void put_margins(struct fields *fields, const struct profile_row *row, enum metric metric)
{
	const struct estimate *estimate = &row->metrics[metric];
	put_number(fields, metric_name(metric), "_low_s", 6, estimate->low_s);
	put_number(fields, metric_name(metric), "_high_s", 6, estimate->high_s);
	put_number(fields, metric_name(metric), "_samples", 0, (double)estimate->samples);
}

// A script may take CSV's columns by position, so new ones go last.
static void put_row(struct fields *fields, const struct profile_view *view,
		    const struct profile_row *row)
{
	for (size_t i = 0; i < view->key_count; i++)
		put_key(fields, view, row, view->order[i]);
	for (enum metric metric = 0; metric < METRIC_BLOCKED; metric++)
		put_number(fields, metric_name(metric), "_s", 6, row->metrics[metric].seconds);
	put_number(fields, "samples", "", 0, (double)row->samples);
	put_number(fields, "observed_waits", "", 0, (double)row->waits);
	if (put_name(fields, "few_samples", ""))
		fputs(row->samples < ENOUGH_SAMPLES ? "true" : "false", fields->out);
	for (enum metric metric = 0; metric < METRIC_BLOCKED; metric++)
		put_margins(fields, row, metric);
	put_number(fields, "unheld", "_s", 6, row->unheld_s);
	put_number(fields, "blocked", "_s", 6, row->metrics[METRIC_BLOCKED].seconds);
	put_margins(fields, row, METRIC_BLOCKED);
}

static struct fields begin_item(FILE *out, bool is_first)
{
	fputs(is_first ? "\n  {" : ",\n  {", out);
	return (struct fields){.out = out};
}

static void put_compared_row(struct fields *fields, const struct profile_view *view,
			     const struct compared_row *row)
{
	char name[64];
	put_row(fields, view, &row->now);
	put_text(fields, "only_in",
		 row->in_now == row->in_base ? NULL
		 : row->in_now		     ? "now"
					     : "base");
	for (size_t i = 0; i < view->key_count; i++) {
		snprintf(name, sizeof(name), "base_%s", key_field(view->order[i]));
		put_text(fields, name, row->base_names[view->order[i]]);
	}
	put_number(fields, "base_samples", "", 0, (double)row->base.samples);
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const struct difference *difference = &row->differences[metric];
		snprintf(name, sizeof(name), "base_%s", metric_name(metric));
		put_number(fields, name, "_s", 6, row->base.metrics[metric].seconds);
		snprintf(name, sizeof(name), "%s_change", metric_name(metric));
		put_text(fields, name, change_name(difference->change));
		put_number(fields, name, "_low_s", 6, difference->low_s);
		put_number(fields, name, "_high_s", 6, difference->high_s);
	}
}

static struct fields begin_row(FILE *out, bool is_json, bool is_first)
{
	return is_json ? begin_item(out, is_first) : (struct fields){out, AS_CSV, 0};
}

static void put_rows(FILE *out, const struct profile_view *view, bool is_json)
{
	struct profile_table table = {0};
	struct comparison comparison = {0};
	if (view->base)
		view_compare(view, &comparison);
	else
		view_group(view, &table);
	size_t count = view->base ? comparison.rows.count : table.rows.count;
	for (size_t i = 0; i < count && (!view->top || i < view->top); i++) {
		struct fields item = begin_row(out, is_json, i == 0);
		if (view->base)
			put_compared_row(&item, view, &comparison.rows.at[i]);
		else
			put_row(&item, view, &table.rows.at[i]);
		fputs(is_json ? "}" : "\r\n", out);
	}
	comparison_deinit(&comparison);
	profile_table_deinit(&table);
}

static void put_order(struct fields *parent, const char *name, const struct lock_order *order)
{
	FILE *out = parent->out;
	struct fields fields = {.out = out};
	put_name(parent, name, "");
	fputc('{', out);
	put_text(&fields, "held", order->held);
	put_text(&fields, "wanted", order->wanted);
	put_text(&fields, "thread", order->thread);
	put_id(&fields, "tid", order->tid);
	put_number(&fields, "samples", "", 0, (double)order->samples);
	fputs(", \"frames\": [", out);
	for (size_t i = 0; i < order->stack->count; i++) {
		const struct frame *frame = &order->stack->frames[i];
		struct fields item = begin_item(out, i == 0);
		put_text(&item, "function", frame_name(frame).text);
		put_text(&item, "module", frame->module);
		put_text(&item, "file", frame->file);
		put_id(&item, "line", frame->line);
		fputc('}', out);
	}
	fputs("]}", out);
}

static void put_texts(FILE *out, const char *name, const char *const *texts, size_t count)
{
	fprintf(out, ",\n \"%s\": [", name);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? ", " : "", out);
		escape_json_write(out, texts[i]);
	}
	fputc(']', out);
}

static void put_notes(FILE *out, const struct profile_summary *summary)
{
	fputs(",\n \"inversions\": [", out);
	vec_each (inversion, &summary->inversions) {
		struct fields item = begin_item(out, inversion == summary->inversions.at);
		put_order(&item, "one", &inversion->one);
		put_order(&item, "other", &inversion->other);
		fputc('}', out);
	}
	fputs("],\n \"findings\": [", out);
	vec_each (finding, &summary->findings) {
		struct fields item = begin_item(out, finding == summary->findings.at);
		put_text(&item, "kind", finding->kind->name);
		put_number(&item, "at_s", "", 6, finding->at_s);
		put_text(&item, "summary", finding->summary);
		put_text(&item, "next", finding->next);
		fputc('}', out);
	}
	fputc(']', out);
	put_texts(out, "warnings", summary->warnings.at, summary->warnings.count);
}

static void put_blocked(FILE *out, const struct profile *profile)
{
	struct profile_table sites;
	profile_group_metric(profile, BY_BLOCKAGE | 1 << KEY_SECTION, METRIC_BLOCKED, &sites);
	fputs(",\n \"blocked\": [", out);
	vec_each (row, &sites.rows) {
		struct fields item = begin_item(out, row == sites.rows.at);
		put_text(&item, "section", row->section);
		put_text(&item, "kind", row->kind);
		put_text(&item, "state", blockage_names[row->blockage]);
		put_number(&item, "blocked", "_s", 6, row->metrics[METRIC_BLOCKED].seconds);
		put_margins(&item, row, METRIC_BLOCKED);
		fputc('}', out);
	}
	fputc(']', out);
	profile_table_deinit(&sites);
}

static void put_base(FILE *out, const struct profile_view *view)
{
	const struct profile_summary *summary = profile_summary(view->base->profile);
	struct fields base = {.out = out};
	fputs(",\n \"base\": {", out);
	put_number(&base, "duration_s", "", 6, summary->duration_s);
	put_number(&base, "samples", "", 0, (double)summary->samples);
	put_number(&base, "scale", "", 6, comparison_scale(view->profile, view->base));
	put_name(&base, "rebuilt", "");
	fputs(baseline_is_rebuilt(view->base) ? "true" : "false", out);
	put_text(&base, "verdict", verdict_names[profile_verdict(view->base->profile)]);
	put_text(&base, "cannot_tell", profile_doubt(view->base->profile));
	put_texts(out, "processes", summary->processes.at, summary->processes.count);
	struct profile_view whole = *view;
	whole.key_count = 0;
	fputs(",\n \"total\":", out);
	put_rows(out, &whole, true);
	fputc('}', out);
}

void report_profile_json(FILE *out, const struct profile_view *view)
{
	const struct profile_summary *summary = profile_summary(view->profile);
	struct fields top = {.out = out};
	fputc('{', out);
	put_text(&top, "format", "lockwatch-profile");
	put_number(&top, "version", "", 0, 1);
	put_number(&top, "duration_s", "", 6, summary->duration_s);
	put_number(&top, "samples", "", 0, (double)summary->samples);
	put_text(&top, "sampler", summary->sampler);
	put_text(&top, "verdict", verdict_names[profile_verdict(view->profile)]);
	put_text(&top, "undecided", profile_undecided(view->profile));
	put_text(&top, "cannot_tell", profile_doubt(view->profile));
	struct headline headline = profile_headline(view->profile);
	put_text(&top, "headline", headline.text);
	put_text(&top, "headline_kind", headline_names[headline.kind]);
	put_texts(out, "processes", summary->processes.at, summary->processes.count);

	if (view->base)
		put_base(out, view);
	fputs(",\n \"rows\": [", out);
	put_rows(out, view, true);
	fputc(']', out);
	put_blocked(out, view->profile);
	put_notes(out, summary);
	fputs("}\n", out);
}

void report_profile_csv(FILE *out, const struct profile_view *view)
{
	struct fields header = {out, AS_CSV_HEADER, 0};
	if (view->base)
		put_compared_row(&header, view, &(struct compared_row){0});
	else
		put_row(&header, view, &(struct profile_row){0});
	fputs("\r\n", out);
	put_rows(out, view, false);
}

void report_profile_folded(FILE *out, const struct profile_view *view)
{
	struct profile_view stacks = *view;
	stacks.key_count = 0;
	for (size_t i = 0; i < view->key_count; i++)
		if (view->order[i] != KEY_FUNCTION && view->order[i] != KEY_LINE &&
		    view->order[i] != KEY_MODULE && view->order[i] != KEY_STACK)
			stacks.order[stacks.key_count++] = view->order[i];
	stacks.order[stacks.key_count++] = KEY_STACK;

	struct profile_table table;
	view_group(&stacks, &table);
	vec_each (row, &table.rows) {
		double microseconds = round(row->metrics[view->sort].seconds * 1e6);
		if (microseconds < 1)
			continue;
		for (size_t i = 0; i + 1 < stacks.key_count; i++) {
			AUTO_FREE char *root =
				escape_terminal(row_key(row, stacks.order[i]) ?: "(none)");
			for (const char *at = root; *at; at++)
				fputc(*at == ';' ? ',' : *at, out);
			fputc(';', out);
		}
		escape_terminal_write(out, row->folded);
		fprintf(out, " %.0f\n", microseconds);
	}
	profile_table_deinit(&table);
}
