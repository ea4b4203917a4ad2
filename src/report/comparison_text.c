// A comparison for people: whether the total changed, and then where.
#include "report/comparison_text.h"

#include <ctype.h>
#include <string.h>

#include "report/profile_table.h"

enum { OVERVIEW_ROWS = 8, TABLE_ROWS = 40 };

static void print_side(struct page *page, const char *title, const struct profile *profile)
{
	const struct profile_summary *summary = profile_summary(profile);
	const char *who = summary->processes.count ? summary->processes.at[0] : "nothing";
	if (summary->processes.count > 1)
		who = phrase(page, "%s and %zu more", who, summary->processes.count - 1);
	page_wrapped(page, INK_HEADING, 0, "%s %s for %s s: %s of %s.", title, who,
		     phrase_seconds(page, summary->duration_s),
		     phrase_count(page, summary->samples, "sample"),
		     phrase_count(page, summary->threads, "thread"));
	if (profile_doubt(profile))
		page_wrapped(page, INK_WARNING, 2, CANNOT_TELL_WAITS, profile_doubt(profile));
	else if (profile_undecided(profile))
		page_wrapped(page, INK_WARNING, 2, CANNOT_TELL_HANG "%s.",
			     profile_undecided(profile));
	vec_each (finding, &summary->findings)
		page_wrapped(page, finding->kind->is_hang ? INK_HANG : INK_WARNING, 2,
			     "At %s s, %s: %s", phrase_seconds(page, finding->at_s),
			     finding->kind->name, finding->summary ?: "");
}

static const char *phrase_signed(struct page *page, double seconds)
{
	return phrase(page, "%c%s", seconds <= -0.0005 ? '-' : '+',
		      phrase_seconds(page, fabs(seconds)));
}

static const char *phrase_range(struct page *page, const struct difference *difference)
{
	return isnan(difference->low_s)
		       ? "unknown"
		       : phrase(page, "%s to %s", phrase_signed(page, difference->low_s),
				phrase_signed(page, difference->high_s));
}

const char *phrase_total(struct page *page, const struct compared_row *total, enum metric metric,
			 bool filtered)
{
	const struct difference *difference = &total->differences[metric];
	double base_s = total->base.metrics[metric].seconds;
	const char *name = metric_name(metric);
	const char *times = phrase(page, "from %s s to %s s", phrase_seconds(page, base_s),
				   phrase_seconds(page, total->now.metrics[metric].seconds));
	name = phrase(page, "%c%s%s", toupper((unsigned char)*name), name + 1,
		      filtered ? " that matches the filters" : "");
	bool fell = difference->change == CHANGE_LESS;
	if (fell || difference->change == CHANGE_MORE)
		return phrase(page, "%s %s%s, %s (95%%: %s s).", name, fell ? "fell" : "rose",
			      base_s > 0 ? phrase(page, " by %.0f%%",
						  100 * fabs(difference->seconds) / base_s)
					 : "",
			      times, phrase_range(page, difference));
	if (difference->change == CHANGE_WITHIN_ERROR)
		return phrase(page, "%s went %s, which is within the sampling error (95%%: %s s).",
			      name, times, phrase_range(page, difference));
	return phrase(page, "%s went %s. Cannot tell whether it changed: %s.", name, times,
		      isnan(difference->low_s) ? "a recording is too short for an interval"
					       : "waits may have gone unseen");
}

static void print_total(struct page *page, const struct profile_view *view,
			const struct compared_row *total, enum metric metric)
{
	enum change change = total->differences[metric].change;
	page_wrapped(page,
		     change == CHANGE_LESS	     ? INK_FINE
		     : change == CHANGE_WITHIN_ERROR ? INK_PLAIN
						     : INK_WARNING,
		     0, "%s", phrase_total(page, total, metric, view->filtered));
}

// A wait that has only moved from a lock to a condition variable is no gain.
static void print_totals(struct page *page, const struct profile_view *view)
{
	struct comparison totals;
	compare_profiles(view->profile, view->base, 0, view->sort, &totals);
	const struct compared_row *total = totals.rows.at;
	page_gap(page);
	print_total(page, view, total, view->sort);
	if (view->sort == METRIC_WAIT && total->differences[METRIC_BLOCKED].change == CHANGE_MORE)
		print_total(page, view, total, METRIC_BLOCKED);
	comparison_deinit(&totals);
}

const char *phrase_change(const struct compared_row *row, enum metric metric)
{
	switch (row->differences[metric].change) {
	case CHANGE_LESS:
		return row->now.metrics[metric].samples ? "less" : "gone";
	case CHANGE_MORE:
		return row->base.metrics[metric].samples ? "more" : "new";
	case CHANGE_WITHIN_ERROR:
		return "within error";
	default:
		return "cannot tell";
	}
}

static void print_row(struct page *page, const struct profile_view *view,
		      const struct compared_row *row)
{
	enum { FIGURES = 56 }; // columns
	const struct difference *difference = &row->differences[view->sort];
	const struct estimate *base = &row->base.metrics[view->sort],
			      *now = &row->now.metrics[view->sort];
	const char *figures =
		phrase(page, "%7s %7s %7s %18s %-12s",
		       base->samples ? phrase_seconds(page, base->seconds) : "-",
		       now->samples ? phrase_seconds(page, now->seconds) : "-",
		       phrase_signed(page, difference->seconds), phrase_range(page, difference),
		       phrase_change(row, view->sort));
	enum ink ink = difference->change == CHANGE_LESS   ? INK_FINE
		       : difference->change == CHANGE_MORE ? INK_WARNING
							   : INK_PLAIN;
	// A line for each key leaves room for long names.
	for (size_t i = 0; i < view->key_count; i++, figures = "") {
		enum group_key key = view->order[i];
		size_t room = PAGE_COLUMNS - FIGURES - (i ? 2 : 0);
		page_line(page, i ? INK_PLAIN : ink, "%-*s%s", (int)(PAGE_COLUMNS - room), figures,
			  phrase_fitted(page, row->names[key] ?: "-", room));
		if (row->base_names[key])
			page_line(page, INK_FAINT, "%*swas %s", (int)(PAGE_COLUMNS - room), "",
				  phrase_fitted(page, row->base_names[key], room - 4));
	}
}

// What the rows that were printed call for a footnote on.
enum { HAS_RENAMED = 1, HAS_NAMELESS_GONE = 2, HAS_NAMELESS_NEW = 4 };

static unsigned footnotes_for(const struct compared_row *row)
{
	unsigned notes = 0;
	for (int key = 0; key < KEY_COUNT; key++) {
		if (row->base_names[key])
			notes |= HAS_RENAMED;
		else if (row->in_base != row->in_now && strstr(row->names[key] ?: "", "0x"))
			notes |= row->in_base ? HAS_NAMELESS_GONE : HAS_NAMELESS_NEW;
	}
	return notes;
}

static unsigned print_rows(struct page *page, const struct profile_view *view, const char *title,
			   size_t limit)
{
	struct comparison comparison;
	view_compare(view, &comparison);
	size_t count = 0;
	vec_each (row, &comparison.rows)
		if (row->now.metrics[view->sort].samples || row->base.metrics[view->sort].samples)
			comparison.rows.at[count++] = *row;
	size_t shown = !view->top	   ? page_limit(page, count, limit)
		       : view->top < count ? view->top
					   : count;
	const char *keys = "";
	for (size_t i = 0; i < view->key_count; i++)
		keys = phrase_append(page, keys, group_key_name(view->order[i]));
	if (count) {
		page_gap(page);
		page_line(page, INK_HEADING, "%s", title);
		page_line(page, INK_FAINT, "%7s %7s %7s %18s %-12s %s", "base", "now", "change",
			  "95% interval", "", keys);
	}
	unsigned notes = 0;
	for (size_t i = 0; i < shown; i++) {
		print_row(page, view, &comparison.rows.at[i]);
		notes |= footnotes_for(&comparison.rows.at[i]);
	}
	if (shown < count)
		page_line(page, INK_FAINT, "... %s; --top N or --full lists more",
			  phrase_count(page, count - shown, "more row"));
	comparison_deinit(&comparison);
	return notes;
}

static unsigned print_overview(struct page *page, struct profile_view view)
{
	view.order[0] = KEY_LOCK_CLASS;
	view.order[1] = KEY_FUNCTION;
	view.key_count = 1;
	unsigned notes = print_rows(
		page, &view, phrase(page, "By lock (%s)", metric_name(view.sort)), OVERVIEW_ROWS);
	view.key_count = 2;
	if (view.sort != METRIC_WAIT)
		return print_rows(page, &view, "By function", OVERVIEW_ROWS) | notes;
	notes |= print_rows(page, &view, "Waited at", OVERVIEW_ROWS);
	view.sort = METRIC_BLAME;
	view.order[1] = KEY_SECTION;
	return print_rows(page, &view, "Held at (blame)", OVERVIEW_ROWS) | notes;
}

void report_comparison_text(FILE *out, const struct profile_view *view)
{
	struct page page;
	page_init(&page, out, &(struct snapshot){0}, view->style);
	print_side(&page, "Base:", view->base->profile);
	print_side(&page, "Now: ", view->profile);
	print_totals(&page, view);
	unsigned notes = view->key_count
				 ? print_rows(&page, view, metric_name(view->sort), TABLE_ROWS)
				 : print_overview(&page, *view);
	page_gap(&page);
	vec_each (warning, &profile_summary(view->profile)->warnings)
		page_wrapped(&page, INK_WARNING, 0, "Warning: %s", *warning);
	if (notes & HAS_NAMELESS_GONE && notes & HAS_NAMELESS_NEW &&
	    baseline_is_rebuilt(view->base))
		page_wrapped(
			&page, INK_WARNING, 0,
			"The builds differ, so a row with an offset that is gone may be one that "
			"is new. To be sure, give both builds' debug files with --debug-dir.");
	if (notes & HAS_RENAMED)
		page_line(&page, INK_FAINT,
			  "\"was\" gives a name in the base that has the same stacks: a likely "
			  "counterpart, not a proven one.");
	page_line(&page, INK_FAINT,
		  "Times are seconds, summed over threads. The base's are multiplied by %.3g, for "
		  "the same duration.",
		  comparison_scale(view->profile, view->base));
	page_deinit(&page);
}
