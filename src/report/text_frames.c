// The frames of one stack.
#include <inttypes.h>

#include "report/page.h"

enum {
	LONGEST_PERIOD = 16, // of frames that call each other in a ring
	LEAST_REPEATS = 4,
	INNER_ROWS = 40, // a deeper stack loses its middle
	OUTER_ROWS = 8,
	MOST_UNNAMED_RUNTIMES = 16,
};

// One line: a frame, or the frames up to end, left out.
struct row {
	size_t start, end;
	size_t period; // 0 for a frame; otherwise how many frames above they repeat
};

typedef VEC(struct row) row_list;

// How many frames from start on repeat the period before them, in whole periods.
static size_t repeated_frames(const uint64_t *keys, size_t count, size_t start, size_t period)
{
	size_t end = start;
	while (end < count && keys[end] == keys[end - period])
		end++;
	return (end - start) / period * period;
}

static void fold_recursion(const struct stack *stack, bool fold, row_list *rows)
{
	AUTO_FREE uint64_t *keys = allocate(stack->count + 1, sizeof(*keys));
	for (size_t i = 0; i < stack->count; i++)
		keys[i] = key_frame(0, &stack->frames[i]);
	for (size_t i = 0, unfolded = 0; i < stack->count; i = vec_last(rows)->end) {
		struct row row = {i, i + 1, 0};
		for (size_t period = 1; fold && period <= unfolded && period <= LONGEST_PERIOD;
		     period++) {
			size_t repeated = repeated_frames(keys, stack->count, i, period);
			if (repeated >= (LEAST_REPEATS - 1) * period) {
				row = (struct row){i, i + repeated, period};
				break;
			}
		}
		unfolded = row.period ? 0 : unfolded + 1;
		vec_push(rows, row);
	}
}

// Its frames join the row above, so that their marks are kept.
static void fold_interpreter(const struct stack *stack, row_list *rows)
{
	size_t kept = 0;
	vec_each (row, rows) {
		bool hidden = true;
		for (size_t i = 0; i < (row->period ?: 1); i++)
			hidden &= stack->frames[row->start + i].interpreter;
		if (!hidden)
			rows->at[kept++] = *row;
		else if (kept && !rows->at[kept - 1].period)
			rows->at[kept - 1].end = row->end;
	}
	rows->count = kept;
}

static void note_unnamed_runtime(struct page *page, const char *module)
{
	vec_each (noted, &page->unnamed_runtimes)
		if (*noted == module)
			return;
	if (page->unnamed_runtimes.count < MOST_UNNAMED_RUNTIMES)
		vec_push(&page->unnamed_runtimes, module);
}

void print_unnamed_runtimes(struct page *page)
{
	const char *list = "";
	vec_each (module, &page->unnamed_runtimes)
		if (**module != '[') // the vDSO
			list = phrase_append(page, list, *module);
	if (!*list)
		return;
	page_gap(page);
	page_wrapped(page, INK_FAINT, 2,
		     "Only offsets are shown inside %s: no symbol there covers them, and no debug "
		     "file was found. The -dbg, -dbgsym or -debuginfo package, such as libc6-dbg, "
		     "or DEBUGINFOD_URLS would name them.",
		     list);
}

static void print_frame(struct page *page, const struct frame *frame, size_t index)
{
	struct frame_text place = frame_place(frame);
	const char *module = "";
	if (frame->runtime && !frame->function && frame->module)
		note_unnamed_runtime(page, frame->module);
	if (frame->function && frame->module && !(frame->file && frame->line))
		module = frame->runtime ? phrase(page, " (%s)", frame->module)
					: phrase(page, " (%s+0x%" PRIx64 ")", frame->module,
						 frame->offset);
	page_line(page, frame->runtime ? INK_FAINT : INK_PLAIN, "    #%-2zu %s%s%s%s", index,
		  place.text, module, frame->inlined ? " [inlined]" : "",
		  frame->signal ? " [signal handler called]" : "");
}

static void print_marks(struct page *page, const struct groups *marks, struct row row,
			size_t actors)
{
	VEC(const void *) locks = {0};
	bool inferred = false;
	for (uint64_t frame = row.start; frame < row.end; frame++) {
		const struct group *mark = groups_find(marks, frame);
		for (size_t i = 0; mark && i < mark->members.count; i++) {
			const struct hold *hold = mark->members.at[i];
			if (!i || *vec_last(&locks) != hold->lock)
				vec_push(&locks, hold->lock);
			inferred |= hold->holder->evidence == EVIDENCE_INFERRED;
		}
	}
	if (locks.count)
		page_line(page, INK_HELD, "        - %s %s%s", actors > 1 ? "these hold" : "holds",
			  phrase_locks(page, locks.at, locks.count), inferred ? " [inferred]" : "");
	vec_free(&locks);
}

void print_frames(struct page *page, const struct stack *stack, const void *const *actors,
		  size_t actor_count)
{
	CLEANUP(groups_deinit) struct groups marks = {0}; // holds, by frame
	for (size_t i = 0; i < actor_count; i++)
		vec_each (hold, &page->holds[((const struct actor *)actors[i])->index])
			groups_add(&marks, (uint64_t)hold->holder->frame, hold);
	row_list rows = {0};
	fold_recursion(stack, !page->style.full, &rows);
	if (!page->style.full)
		fold_interpreter(stack, &rows);

	size_t count = rows.count;
	size_t skipped = count - page_limit(page, count, INNER_ROWS + OUTER_ROWS);
	for (size_t i = 0; i < count; i++) {
		struct row row = rows.at[i];
		if (skipped && i == INNER_ROWS) {
			i += skipped - 1;
			row.end = rows.at[i].end;
			page_line(page, INK_FAINT, "        ... %zu frames; dump --full lists them",
				  row.end - row.start);
		} else if (row.period) {
			page_line(page, INK_FAINT, "        ... the %s above, %zu more times",
				  row.period == 1 ? "frame"
						  : phrase_count(page, row.period, "frame"),
				  (row.end - row.start) / row.period);
		} else {
			print_frame(page, &stack->frames[row.start], row.start);
		}
		print_marks(page, &marks, row, actor_count);
	}
	if (stack->cut)
		page_line(page, INK_WARNING, "    %s: %s", count ? "stack cut short" : "no stack",
			  stack->cut);
	else if (!count)
		page_line(page, INK_FAINT, "    no stack");
	vec_free(&rows);
}
