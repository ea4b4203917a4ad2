// A profile for people: what was recorded, the worst locks, and what else is worth knowing.
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/profile_table.h"

enum {
	LOCKS = 5,
	LOCKS_WITH_STACKS = 3,
	PLACES = 4,
	MORE_STACKS = 5,
	FRAMES = 5,
	MORE_FRAMES = 24
};
enum { PLACE_COLUMNS = 58, FRAME_COLUMNS = 90 };
// Idleness below this share of all work and waiting is not worth a section.
static const double NOTABLE_IDLENESS = 0.05;
static const double NOTABLE_UNHELD = 0.05; // of a lock's blame
enum { BY_PLACE = 1 << KEY_FUNCTION | 1 << KEY_LINE | ONLY_SOURCE_LINES };

struct overview {
	struct page *page;
	const struct profile_view *view;
	struct profile_table threads, lines, stacks; // each by lock too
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

static void print_stack(struct page *page, const struct stack *stack, size_t limit)
{
	size_t first = page->style.full ? 0 : first_telling_frame(stack);
	size_t shown = page_limit(page, stack->count - first, limit);
	for (size_t i = first; i < first + shown; i++)
		page_line(page, stack->frames[i].runtime ? INK_FAINT : INK_PLAIN, "      %s",
			  phrase_fitted(page, frame_place(&stack->frames[i]).text, FRAME_COLUMNS));
	if (first + shown < stack->count)
		page_line(page, INK_FAINT, "      ... %zu more", stack->count - first - shown);
	else if (stack->cut)
		page_wrapped(page, INK_WARNING, 6, "stack cut short: %s", stack->cut);
}

static const char *row_place(struct page *page, const struct profile_row *row)
{
	if (row->thread)
		return row->tid ? phrase(page, "%d (%s)", row->tid, row->thread) : row->thread;
	const char *place = strcmp(row->function, row->line) == 0
				    ? row->function
				    : phrase(page, "%s (%s)", row->function, row->line);
	// Time in a sleep or a write counts as work, so say which call the line is mostly in.
	const struct frame *own = row->stack ? stack_own_frame(row->stack) : NULL;
	if (row->sync_obj || !own || own == row->stack->frames || !own[-1].function)
		return place;
	return phrase(page, "%s, in %s", place, own[-1].function);
}

// A NULL lock has every row.
static bool is_of_lock(const struct profile_row *row, const struct profile_row *lock)
{
	return !lock || (row->sync_obj && strcmp(row->sync_obj, lock->sync_obj) == 0 &&
			 strcmp(row->kind ?: "", lock->kind ?: "") == 0);
}

static void print_shares(const struct overview *overview, const char *title,
			 struct profile_table *table, const struct profile_row *lock,
			 enum metric metric)
{
	struct page *page = overview->page;
	VEC(const struct profile_row *) rows = {0};
	double whole_s = 0;
	profile_table_sort(table, metric);
	vec_each (row, &table->rows) {
		if (row->metrics[metric].seconds > 0 && is_of_lock(row, lock)) {
			vec_push(&rows, row);
			whole_s += row->metrics[metric].seconds;
		}
	}
	size_t shown = page_limit(page, rows.count, overview->view->detailed ? 4 * PLACES : PLACES);
	if (rows.count)
		page_line(page, INK_FAINT, "  %-16s %13s %7s", title, "95% interval", "samples");
	for (size_t i = 0; i < shown; i++) {
		const struct estimate *part = &rows.at[i]->metrics[metric];
		const char *place = row_place(page, rows.at[i]);
		if (metric == METRIC_BLAME && rows.at[i]->unheld_s > 0)
			place = phrase(page, "%s: nobody, for %s s of it", place,
				       phrase_seconds(page, rows.at[i]->unheld_s));
		page_line(page, INK_PLAIN, "    %3.0f%% %7s s %13s %7s  %s",
			  100 * part->seconds / whole_s, phrase_seconds(page, part->seconds),
			  phrase_interval(page, part),
			  phrase(page, "%s%zu", part->samples < ENOUGH_SAMPLES ? "*" : "",
				 part->samples),
			  phrase_fitted(page, place, PLACE_COLUMNS));
	}
	if (shown < rows.count)
		page_line(page, INK_FAINT, "    ... %zu more", rows.count - shown);
	vec_free(&rows);
}

static void print_lock_stacks(struct overview *overview, const struct profile_row *lock,
			      const char *type, enum metric metric)
{
	struct page *page = overview->page;
	bool detailed = overview->view->detailed;
	size_t left = page->style.full ? SIZE_MAX : detailed ? MORE_STACKS : 1;
	profile_table_sort(&overview->stacks, metric);
	vec_each (row, &overview->stacks.rows) {
		struct estimate part = row->metrics[metric];
		if (metric == METRIC_WAIT) { // asleep only: spinning has its own stacks
			part.seconds -= row->metrics[METRIC_SPIN].seconds;
			part.samples -= row->metrics[METRIC_SPIN].samples;
		}
		if (!left || !part.samples || !row->stack || !row->stack->count ||
		    !is_of_lock(row, lock))
			continue;
		left--;
		page_line(page, INK_HELD, "  %s stack, %s s in %s%s:", type,
			  phrase_seconds(page, part.seconds),
			  part.samples < ENOUGH_SAMPLES ? "*" : "",
			  phrase_count(page, part.samples, "sample"));
		print_stack(page, row->stack, detailed ? MORE_FRAMES : FRAMES);
	}
}

static void print_unheld(struct page *page, const struct profile_row *lock)
{
	double blame_s = lock->metrics[METRIC_BLAME].seconds;
	if (lock->unheld_s <= NOTABLE_UNHELD * blame_s)
		return;
	page_wrapped(page, INK_PLAIN, 2,
		     "For %.0f%% of that, nobody held it: it was free or changing hands while "
		     "its waiters woke up or queued for a CPU.%s",
		     100 * lock->unheld_s / blame_s,
		     lock->unheld_s > blame_s / 2
			     ? " Take it less often, or run fewer threads for each CPU."
			     : "");
}

static void print_lock(struct overview *overview, const struct profile_row *lock, size_t rank)
{
	struct page *page = overview->page;
	const struct estimate *wait = &lock->metrics[METRIC_WAIT];
	page_gap(page);
	page_line(page, INK_HEADING, "%zu. %s%s", rank + 1, phrase_fitted(page, lock->sync_obj, 72),
		  !lock->kind || starts_with(lock->sync_obj, lock->kind)
			  ? ""
			  : phrase(page, " (%s)", phrase_fitted(page, lock->kind, 20)));
	page_wrapped(page, INK_PLAIN, 2, "wait %s s (95%%: %s), of which spin %s s; %s%s, %s",
		     phrase_seconds(page, wait->seconds), phrase_interval(page, wait),
		     phrase_seconds(page, lock->metrics[METRIC_SPIN].seconds),
		     wait->samples < ENOUGH_SAMPLES ? "*" : "",
		     phrase_count(page, wait->samples, "sample"),
		     phrase_count(page, lock->waits, "observed wait"));
	print_unheld(page, lock);
	print_shares(overview, "Held at (blame)", &overview->lines, lock, METRIC_BLAME);
	print_shares(overview, "Held by", &overview->threads, lock, METRIC_BLAME);
	print_shares(overview, "Waited at", &overview->lines, lock, METRIC_WAIT);
	print_shares(overview, "Waited by", &overview->threads, lock, METRIC_WAIT);
	if (rank < LOCKS_WITH_STACKS || overview->view->detailed || page->style.full) {
		print_lock_stacks(overview, lock, "Holding", METRIC_BLAME);
		print_lock_stacks(overview, lock, "Waiting", METRIC_WAIT);
		print_lock_stacks(overview, lock, "Spinning", METRIC_SPIN);
	}
}

static void print_worst_locks(struct overview *overview)
{
	const struct profile_view *view = overview->view;
	struct page *page = overview->page;
	struct profile_table locks;
	profile_group(view->profile, 1 << KEY_SYNC_OBJ, view->sort, &locks);
	size_t count = 0;
	vec_each (lock, &locks.rows)
		if (lock->metrics[METRIC_WAIT].samples || lock->metrics[METRIC_BLAME].samples)
			locks.rows.at[count++] = *lock;
	size_t shown = view->top ? MIN(count, view->top) : page_limit(page, count, LOCKS);
	double wait_s = profile_summary(view->profile)->total_s[METRIC_WAIT];
	if (count)
		page_line(page, INK_PLAIN, "Threads waited %s s in all, for %s.",
			  phrase_seconds(page, wait_s), phrase_count(page, count, "lock"));
	else if (!profile_doubt(view->profile))
		page_line(page, INK_FINE, "No contention: no sample%s shows a wait for a lock.",
			  view->filtered ? " that matches the filters" : "");
	for (size_t i = 0; i < shown; i++)
		print_lock(overview, &locks.rows.at[i], i);
	if (shown < count) {
		page_gap(page);
		page_line(page, INK_FAINT, "... %s; --group-by sync-obj lists them",
			  phrase_count(page, count - shown, "more lock"));
	}
	profile_table_deinit(&locks);
}

static void print_code(struct overview *overview, const char *title, enum metric metric)
{
	struct profile_table code;
	profile_group(overview->view->profile, BY_PLACE, metric, &code);
	page_gap(overview->page);
	page_wrapped(overview->page, INK_HEADING, 0, "%s", title);
	print_shares(overview, "Working at", &code, NULL, metric);
	profile_table_deinit(&code);
}

static void print_overview(struct page *page, const struct profile_view *view)
{
	struct overview overview = {.page = page, .view = view};
	const unsigned lock = 1 << KEY_SYNC_OBJ;
	profile_group(view->profile, lock | 1 << KEY_THREAD, view->sort, &overview.threads);
	profile_group(view->profile, lock | BY_PLACE, view->sort, &overview.lines);
	profile_group(view->profile, lock | 1 << KEY_STACK, view->sort, &overview.stacks);
	print_worst_locks(&overview);

	const double *total_s = profile_summary(view->profile)->total_s;
	double notable_s = NOTABLE_IDLENESS * (total_s[METRIC_WORK] + total_s[METRIC_WAIT]);
	if (total_s[METRIC_IDLENESS] > (view->sort == METRIC_IDLENESS ? 0 : notable_s))
		print_code(&overview,
			   phrase(page,
				  "Serial sections: threads were idle for %s s while this ran",
				  phrase_seconds(page, total_s[METRIC_IDLENESS])),
			   METRIC_IDLENESS);
	if (view->sort == METRIC_WORK)
		print_code(&overview, "Work", METRIC_WORK);
	profile_table_deinit(&overview.threads);
	profile_table_deinit(&overview.lines);
	profile_table_deinit(&overview.stacks);
}

static void print_order(struct page *page, const struct lock_order *order)
{
	page_wrapped(page, INK_PLAIN, 2, "%d (%s) held %s and waited for %s (%s):", order->tid,
		     order->thread ?: "?", phrase_fitted(page, order->held, 80),
		     phrase_fitted(page, order->wanted, 80),
		     phrase_count(page, order->samples, "sample"));
	print_stack(page, order->stack, MORE_FRAMES);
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
