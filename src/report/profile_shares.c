#include "report/profile_shares.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/row_names.h"

enum { PLACES = 4, PLACES_WITHIN = 2, MORE_STACKS = 5, FRAMES = 6, MORE_FRAMES = 24 };
enum { PLACE_COLUMNS = 58, FRAME_COLUMNS = 90 };

typedef VEC(const struct profile_row *) row_list;

static bool agrees(const char *wanted, const char *text)
{
	return !wanted || (text && strcmp(wanted, text) == 0);
}

static bool is_part(const struct profile_row *row, const struct profile_row *of)
{
	return agrees(of->lock_class, row->lock_class) && agrees(of->kind, row->kind) &&
	       agrees(of->section, row->section) && agrees(of->region, row->region) &&
	       (!of->blockage || of->blockage == row->blockage);
}

static int compare_shares(const void *left, const void *right, void *metric)
{
	const struct profile_row *a = *(const struct profile_row *const *)left,
				 *b = *(const struct profile_row *const *)right;
	enum metric by = *(const enum metric *)metric;
	return COMPARE(b->metrics[by].seconds, a->metrics[by].seconds) ?: COMPARE(a, b);
}

static row_list parts_of(const struct profile_table *table, const struct profile_row *of,
			 enum metric metric)
{
	row_list rows = {0};
	vec_each (row, &table->rows)
		if (row->metrics[metric].seconds > 0 && is_part(row, of))
			vec_push(&rows, row);
	if (rows.count)
		qsort_r((void *)rows.at, rows.count, sizeof(*rows.at), compare_shares, &metric);
	return rows;
}

static const char *with_line(struct page *page, const char *function, const char *line)
{
	return line && strcmp(function, line) != 0 ? phrase(page, "%s (%s)", function, line)
						   : function;
}

static const char *with_callee(struct page *page, const char *place, const struct profile_row *row,
			       size_t columns)
{
	const char *callee = row_callee(row);
	return callee && (page->style.full || strlen(place) + strlen(callee) + 5 <= columns)
		       ? phrase(page, "%s, in %s", place, callee)
		       : place;
}

static const char *row_name(struct page *page, const struct profile_row *row)
{
	if (row->thread)
		return row->tid ? phrase(page, "%d (%s)", row->tid, row->thread) : row->thread;
	if (row->function)
		return with_callee(page, with_line(page, row->function, row->line), row,
				   PLACE_COLUMNS);
	if (row->section)
		return with_line(page, row->section, row->section_line);
	return row->region;
}

static const char *row_remark(struct page *page, const struct profile_row *row, enum metric metric)
{
	if (metric == METRIC_BLAME && row->unheld_s > 0)
		return phrase(page, ": nobody, for %s s of it",
			      phrase_seconds(page, row->unheld_s));
	if (metric != METRIC_BLOCKED)
		return "";
	if (!row->section)
		return phrase(page, ": imbalance %.0f%%", 100 * row_imbalance(row));
	bool is_named = row->lock_class && !starts_with(row->lock_class, row->kind);
	return phrase(page, ": %s",
		      phrase_fitted(page, is_named ? row->lock_class : row->kind, 20));
}

static bool is_section_itself(const struct profile_row *row)
{
	return row->section && row->own_frame == row->section_frame;
}

// "line 41 > audit (bank.c:12), in sin"
static const char *name_within(struct page *page, const struct profile_row *row)
{
	const char *line =
		row->section_line ? phrase(page, "line %d", row->section_frame->line) : NULL;
	const char *place = with_line(page, row->function, row->line);
	if (is_section_itself(row))
		place = line ?: "its own code";
	else if (line)
		place = phrase(page, "%s > %s", line, place);
	return with_callee(page, place, row, PLACE_COLUMNS - 2);
}

static void print_share(struct page *page, const struct estimate *part, double whole_s,
			const char *indent, const char *name, const char *remark)
{
	size_t columns = PLACE_COLUMNS - strlen(indent) - MIN(strlen(remark), PLACE_COLUMNS / 2);
	page_line(page, *indent ? INK_FAINT : INK_PLAIN, "    %4s %7s s %13s %7s  %s%s%s",
		  *indent ? "" : phrase(page, "%.0f%%", 100 * part->seconds / whole_s),
		  phrase_seconds(page, part->seconds), phrase_interval(page, part),
		  phrase(page, "%s%zu", part->samples < ENOUGH_SAMPLES ? "*" : "", part->samples),
		  indent, phrase_fitted(page, name, columns), remark);
}

static void print_with_parts(struct page *page, const struct shares *shares,
			     const struct profile_row *row, double whole_s, size_t limit)
{
	row_list parts = {0};
	if (shares->within && (row->region || row->section_frame))
		parts = parts_of(shares->within, row, shares->within_metric);
	const char *name = row_name(page, row);
	if (parts.count == 1 && is_section_itself(parts.at[0])) {
		name = row_name(page, parts.at[0]);
		parts.count = 0;
	} else if (parts.count && parts.at[0]->section_line) {
		name = with_line(page, name, path_base(parts.at[0]->section_frame->file));
	}
	print_share(page, &row->metrics[shares->metric], whole_s, "", name,
		    row_remark(page, row, shares->metric));
	for (size_t i = 0; i < parts.count && (i < limit || page->style.full); i++)
		print_share(page, &parts.at[i]->metrics[shares->within_metric], whole_s, "  ",
			    name_within(page, parts.at[i]), "");
	vec_free(&parts);
}

void print_shares(struct page *page, const struct profile_view *view, struct shares shares)
{
	row_list rows = parts_of(shares.table, &shares.of, shares.metric);
	double whole_s = 0;
	vec_each (row, &rows)
		whole_s += (*row)->metrics[shares.metric].seconds;
	size_t scale = view->detailed ? 4 : 1, shown = page_limit(page, rows.count, scale * PLACES);
	if (rows.count)
		page_line(page, INK_FAINT, "  %-16s %13s %7s", shares.title, "95% interval",
			  "samples");
	for (size_t i = 0; i < shown; i++)
		print_with_parts(page, &shares, rows.at[i], whole_s, scale * PLACES_WITHIN);
	if (shown < rows.count)
		page_line(page, INK_FAINT, "    ... %zu more", rows.count - shown);
	vec_free(&rows);
}

// The call that the program makes, its own frame, the section with its neighbours, and then as
// many as fit from the inside out. Returns the first.
static size_t choose_frames(const struct profile_row *row, size_t limit, bool *chosen)
{
	const struct stack *stack = row->stack;
	size_t own = (size_t)((row->own_frame ?: stack_own_frame(stack)) - stack->frames);
	size_t section = row->section_frame ? (size_t)(row->section_frame - stack->frames) : own;
	size_t first = first_telling_frame(stack);
	if (own && own <= section && !row->metrics[METRIC_WAIT].samples &&
	    !row->metrics[METRIC_BLOCKED].samples)
		first = MAX(first, own - 1);
	const size_t vital[] = {first, own, section, section + 1, MAX(section, first + 1) - 1};
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(vital) + stack->count; i++) {
		size_t at = i < ARRAY_SIZE(vital) ? vital[i] : first + i - ARRAY_SIZE(vital);
		if (count < limit && at < stack->count && !chosen[at] &&
		    !stack->frames[at].interpreter) {
			chosen[at] = true;
			count++;
		}
	}
	return MIN(first, section);
}

void print_row_stack(struct page *page, const struct profile_row *row, size_t limit)
{
	const struct stack *stack = row->stack;
	AUTO_FREE bool *chosen = allocate(stack->count + 1, sizeof(*chosen));
	size_t first = page->style.full || !stack->count ? 0 : choose_frames(row, limit, chosen);
	size_t skipped = 0;
	for (size_t i = first; i < stack->count; i++) {
		const struct frame *frame = &stack->frames[i];
		if (!chosen[i] && !page->style.full) {
			skipped += !frame->interpreter;
			continue;
		}
		if (skipped)
			page_line(page, INK_FAINT, "      ... %zu more", skipped);
		skipped = 0;
		page_line(page, frame->runtime ? INK_FAINT : INK_PLAIN, "    %c %s",
			  frame == row->section_frame ? '>' : ' ',
			  phrase_fitted(page, frame_place(frame).text, FRAME_COLUMNS));
	}
	if (skipped)
		page_line(page, INK_FAINT, "      ... %zu more", skipped);
	else if (stack->cut)
		page_wrapped(page, INK_WARNING, 6, "stack cut short: %s", stack->cut);
}

void print_share_stacks(struct page *page, const struct profile_view *view, struct shares shares)
{
	size_t left = page->style.full ? SIZE_MAX : view->detailed ? MORE_STACKS : 1;
	row_list rows = parts_of(shares.table, &shares.of, shares.metric);
	vec_each (each, &rows) {
		const struct profile_row *row = *each;
		struct estimate part = row->metrics[shares.metric];
		if (shares.metric == METRIC_WAIT) { // asleep only: spinning has its own stacks
			part.seconds -= row->metrics[METRIC_SPIN].seconds;
			part.samples -= row->metrics[METRIC_SPIN].samples;
		}
		if (!left || !part.samples || !row->stack || !row->stack->count)
			continue;
		left--;
		page_line(page, INK_HELD, "  %s stack, %s s in %s%s:", shares.title,
			  phrase_seconds(page, part.seconds),
			  part.samples < ENOUGH_SAMPLES ? "*" : "",
			  phrase_count(page, part.samples, "sample"));
		print_row_stack(page, row, view->detailed ? MORE_FRAMES : FRAMES);
	}
	vec_free(&rows);
}
