// A profile for people: what was recorded, the worst locks, and what else is worth knowing.
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/profile_shares.h"
#include "report/row_names.h"

enum { LOCKS = 5, LOCKS_WITH_STACKS = 3, ORDER_FRAMES = 24 };
static const double NOTABLE_SHARE = 0.05;

struct overview {
	struct page *page;
	const struct profile_view *view;
	struct headline headline;
	// Each by lock class too. The last two are only of blame, and the one before only of wait.
	struct profile_table threads, stacks, waited, sections, held;
};

static void print_heading(struct page *page, const struct profile_summary *summary)
{
	const char *who = summary->processes.count ? summary->processes.at[0] : "nothing";
	if (summary->processes.count > 1)
		who = phrase(page, "%s and %zu more", who, summary->processes.count - 1);
	page_wrapped(page, INK_HEADING, 0, "Recorded %s for %s s: %s of %s%s%s.", who,
		     phrase_seconds(page, summary->duration_s),
		     phrase_count(page, summary->samples, "sample"),
		     phrase_count(page, summary->threads, "thread"),
		     summary->sources > 1 ? phrase(page, ", from %zu files", summary->sources) : "",
		     summary->sampler ? phrase(page, ", sampler %s", summary->sampler) : "");
	vec_each (finding, &summary->findings)
		page_wrapped(page, finding->kind->is_hang ? INK_HANG : INK_WARNING, 0,
			     "At %s s, %s: %s%s", phrase_seconds(page, finding->at_s),
			     finding->kind->name, finding->summary ?: "",
			     finding->next ? phrase(page, " Next: %s.", finding->next) : "");
}

static void print_lock_heading(struct page *page, const struct profile_row *lock, size_t rank)
{
	const struct estimate *wait = &lock->metrics[METRIC_WAIT];
	const char *name = row_lock_name(lock);
	page_gap(page);
	page_line(page, INK_HEADING, "%zu. %s%s", rank + 1, phrase_fitted(page, name, 72),
		  !lock->kind || starts_with(name, lock->kind)
			  ? ""
			  : phrase(page, " (%s)", phrase_fitted(page, lock->kind, 20)));
	if (lock->instances > 1 && !isnan(lock->hottest_share))
		page_wrapped(page, INK_PLAIN, 2,
			     "%zu instances, the hottest has %.0f%%; --group-by lock-class,address "
			     "lists them",
			     lock->instances, 100 * lock->hottest_share);
	page_wrapped(page, INK_PLAIN, 2, "wait %s s (95%%: %s), of which spin %s s; %s%s, %s",
		     phrase_seconds(page, wait->seconds), phrase_interval(page, wait),
		     phrase_seconds(page, lock->metrics[METRIC_SPIN].seconds),
		     wait->samples < ENOUGH_SAMPLES ? "*" : "",
		     phrase_count(page, wait->samples, "sample"),
		     phrase_count(page, lock->waits, "observed wait"));
}

static void print_lock(const struct overview *overview, const struct profile_row *lock, size_t rank)
{
	struct page *page = overview->page;
	const struct profile_view *view = overview->view;
	const struct shares lists[] =
		{
			{"Held at (blame)", &overview->sections, METRIC_BLAME, *lock,
			 &overview->held, METRIC_BLAME},
			{"Held by", &overview->threads, METRIC_BLAME, .of = *lock},
			{"Waited at", &overview->waited, METRIC_WAIT, .of = *lock},
			{"Waited by", &overview->threads, METRIC_WAIT, .of = *lock},
		},
			    stacks[] = {
				    {"Holding", &overview->stacks, METRIC_BLAME, .of = *lock},
				    {"Waiting", &overview->stacks, METRIC_WAIT, .of = *lock},
				    {"Spinning", &overview->stacks, METRIC_SPIN, .of = *lock},
			    };
	print_lock_heading(page, lock, rank);
	const struct estimate *wait = &lock->metrics[METRIC_WAIT];
	double all_s = profile_summary(view->profile)->total_s[METRIC_WAIT] +
		       overview->headline.blocked_s[BLOCKED_HELD_UP];
	if (wait->samples < ENOUGH_SAMPLES && wait->seconds < NOTABLE_SHARE * all_s &&
	    !view->filtered && !page->style.full)
		return; // its lists would be noise
	AUTO_FREE char *unheld = row_unheld_note(lock);
	if (unheld)
		page_wrapped(page, INK_PLAIN, 2, "%s", unheld);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		print_shares(page, view, lists[i]);
	if (rank < LOCKS_WITH_STACKS || view->detailed || page->style.full)
		for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
			print_share_stacks(page, view, stacks[i]);
}

static void print_worst_locks(struct overview *overview)
{
	const struct profile_view *view = overview->view;
	const struct profile *profile = view->profile;
	struct page *page = overview->page;
	const unsigned class = 1 << KEY_LOCK_CLASS;
	struct profile_table locks;
	profile_group(profile, class, view->sort, &locks);
	profile_group(profile, class | 1 << KEY_THREAD, view->sort, &overview->threads);
	profile_group(profile, class | 1 << KEY_STACK, view->sort, &overview->stacks);
	profile_group_metric(profile, class | BY_SECTION_LINE, METRIC_WAIT, &overview->waited);
	profile_group_metric(profile, class | 1 << KEY_SECTION, METRIC_BLAME, &overview->sections);
	profile_group_metric(profile, class | BY_SECTION_LINE | BY_PLACE, METRIC_BLAME,
			     &overview->held);
	size_t count = 0;
	vec_each (lock, &locks.rows)
		if (lock->metrics[METRIC_WAIT].samples || lock->metrics[METRIC_BLAME].samples)
			locks.rows.at[count++] = *lock;
	size_t shown = view->top ? MIN(count, view->top) : page_limit(page, count, LOCKS);
	for (size_t i = 0; i < shown; i++)
		print_lock(overview, &locks.rows.at[i], i);
	if (shown < count) {
		page_gap(page);
		page_line(page, INK_FAINT, "... %s; --group-by lock-class lists them",
			  phrase_count(page, count - shown, "more lock"));
	}
	profile_table_deinit(&locks);
	profile_table_deinit(&overview->threads);
	profile_table_deinit(&overview->stacks);
	profile_table_deinit(&overview->waited);
	profile_table_deinit(&overview->sections);
	profile_table_deinit(&overview->held);
}

static void keep_rows(struct profile_table *table, bool in_region)
{
	size_t kept = 0;
	vec_each (row, &table->rows)
		if (!row->region == !in_region)
			table->rows.at[kept++] = *row;
	table->rows.count = kept;
}

static void print_regions(const struct overview *overview)
{
	struct profile_table regions, late;
	profile_group(overview->view->profile, 1 << KEY_REGION, METRIC_BLOCKED, &regions);
	keep_rows(&regions, true);
	if (regions.rows.count && regions.rows.at->metrics[METRIC_BLOCKED].samples) {
		profile_group_metric(overview->view->profile, 1 << KEY_REGION | BY_PLACE,
				     METRIC_IDLENESS, &late);
		page_gap(overview->page);
		page_line(overview->page, INK_HEADING,
			  "OpenMP regions: the wait at their barriers, and what ran meanwhile");
		print_shares(overview->page, overview->view,
			     (struct shares){"Barrier wait", &regions, METRIC_BLOCKED,
					     .within = &late, .within_metric = METRIC_IDLENESS});
		profile_table_deinit(&late);
	}
	profile_table_deinit(&regions);
}

// By call site. Regions have a section of their own.
static void print_blocked(const struct overview *overview, enum blockage blockage,
			  const char *title)
{
	struct page *page = overview->page;
	const unsigned keys = BY_BLOCKAGE | 1 << KEY_REGION;
	struct profile_table sites, stacks;
	profile_group_metric(overview->view->profile, keys | 1 << KEY_LOCK_CLASS | BY_SECTION_LINE,
			     METRIC_BLOCKED, &sites);
	profile_group_metric(overview->view->profile, keys | 1 << KEY_STACK, METRIC_BLOCKED,
			     &stacks);
	if (blockage == BLOCKED_HELD_UP) {
		keep_rows(&sites, false);
		keep_rows(&stacks, false);
	}
	double seconds = 0;
	vec_each (row, &sites.rows)
		seconds += row->blockage == blockage ? row->metrics[METRIC_BLOCKED].seconds : 0;
	if (seconds > 0) {
		page_gap(page);
		page_line(page, INK_HEADING, "%s: %s s", title, phrase_seconds(page, seconds));
		struct profile_row of = {.blockage = blockage};
		print_shares(page, overview->view,
			     (struct shares){"Blocked at", &sites, METRIC_BLOCKED, .of = of});
		if (blockage != BLOCKED_IDLE || overview->view->detailed)
			print_share_stacks(
				page, overview->view,
				(struct shares){"Blocked", &stacks, METRIC_BLOCKED, .of = of});
	}
	profile_table_deinit(&sites);
	profile_table_deinit(&stacks);
}

static void print_held_up(const struct overview *overview)
{
	const struct headline *headline = &overview->headline;
	print_regions(overview);
	if (headline->blocked_s[BLOCKED_HELD_UP] > headline->notable_s ||
	    overview->view->sort == METRIC_BLOCKED)
		print_blocked(overview, BLOCKED_HELD_UP,
			      "Blocked until another thread or rank acts");
}

static void print_code(const struct overview *overview, const char *title, enum metric metric)
{
	struct profile_table code;
	profile_group_metric(overview->view->profile, BY_PLACE, metric, &code);
	page_gap(overview->page);
	page_wrapped(overview->page, INK_HEADING, 0, "%s", title);
	print_shares(overview->page, overview->view,
		     (struct shares){.title = "Working at", .table = &code, .metric = metric});
	profile_table_deinit(&code);
}

static void print_overview(struct page *page, const struct profile_view *view)
{
	struct overview overview = {page, view, .headline = profile_headline(view->profile)};
	const struct headline *headline = &overview.headline;
	if (headline->kind != HEADLINE_CANNOT_TELL) // which has been said
		page_wrapped(page,
			     headline->kind == HEADLINE_CLEAR	       ? INK_FINE
			     : headline->kind == HEADLINE_UNCLASSIFIED ? INK_WARNING
								       : INK_PLAIN,
			     0, "%s", headline->text);
	bool blocked_leads = headline->kind == HEADLINE_BLOCKED || view->sort == METRIC_BLOCKED;
	if (blocked_leads)
		print_held_up(&overview);
	print_worst_locks(&overview);
	if (!blocked_leads)
		print_held_up(&overview);
	print_blocked(&overview, BLOCKED_UNCLASSIFIED,
		      "Unclassified waits, for a lock that we do not know or for work");

	double idleness_s = profile_summary(view->profile)->total_s[METRIC_IDLENESS];
	if (headline->has_serial_sections || (view->sort == METRIC_IDLENESS && idleness_s > 0))
		print_code(&overview,
			   phrase(page,
				  "Serial sections: threads were idle for %s s while this ran",
				  phrase_seconds(page, idleness_s)),
			   METRIC_IDLENESS);
	if (headline->kind == HEADLINE_IDLE || view->sort == METRIC_BLOCKED || view->detailed)
		print_blocked(&overview, BLOCKED_IDLE, "Idle pools, timers and other long waits");
	if (view->sort == METRIC_WORK)
		print_code(&overview, "Work", METRIC_WORK);
}

static void print_order(struct page *page, const struct lock_order *order)
{
	page_wrapped(page, INK_PLAIN, 2, "%d (%s) held %s and waited for %s (%s):", order->tid,
		     order->thread ?: "?", phrase_fitted(page, order->held, 80),
		     phrase_fitted(page, order->wanted, 80),
		     phrase_count(page, order->samples, "sample"));
	print_row_stack(page, &(struct profile_row){.stack = order->stack}, ORDER_FRAMES);
}

// The rows that name no code. A table has no room for a whole reason.
static void print_legend(struct page *page, const struct profile *profile)
{
	struct profile_table modules;
	profile_group(profile, 1 << KEY_MODULE, METRIC_BLAME, &modules);
	vec_each (row, &modules.rows) {
		if (starts_with(row->module, UNKNOWN_HOLDER))
			page_line(page, INK_FAINT,
				  UNKNOWN_HOLDER
				  ": nobody held the lock, or its holder was not found, or "
				  "had let go when stopped.");
		else if (starts_with(row->module, NO_STACK))
			page_wrapped(
				page, INK_FAINT, 0, "%s stands for %s s of work and wait.",
				row->module,
				phrase_seconds(page, row->metrics[METRIC_WORK].seconds +
							     row->metrics[METRIC_WAIT].seconds));
	}
	profile_table_deinit(&modules);
}

void report_profile_text(FILE *out, const struct profile_view *view)
{
	const struct profile_summary *summary = profile_summary(view->profile);
	struct page page;
	page_init(&page, out, &(struct snapshot){0}, view->style);
	if (profile_doubt(view->profile))
		page_wrapped(&page, INK_WARNING, 0, CANNOT_TELL_WAITS,
			     profile_doubt(view->profile));
	else if (profile_undecided(view->profile))
		page_wrapped(&page, INK_WARNING, 0, CANNOT_TELL_HANG "%s.",
			     profile_undecided(view->profile));
	print_heading(&page, summary);
	if (view->key_count)
		print_profile_table(&page, view);
	else
		print_overview(&page, view);
	vec_each (inversion, &summary->inversions) {
		page_gap(&page);
		page_line(&page, INK_WARNING,
			  "Lock-order inversion: these two can deadlock if they run at once");
		print_order(&page, &inversion->one);
		print_order(&page, &inversion->other);
	}
	page_gap(&page);
	print_legend(&page, view->profile);
	vec_each (warning, &summary->warnings)
		page_wrapped(&page, INK_WARNING, 0, "Warning: %s", *warning);
	page_line(&page, INK_FAINT,
		  "Times are estimates in seconds, summed over threads. * marks under %d samples: "
		  "too few to trust.",
		  ENOUGH_SAMPLES);
	page_line(&page, INK_FAINT,
		  "Samples are not call counts: most short waits fall between two samples.");
	page_deinit(&page);
}
