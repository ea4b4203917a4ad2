#include "ui/header.h"

#include <sys/param.h>

#include "base/text.h"
#include "model/missing_names.h"
#include "model/verdict.h"
#include "profile/trends.h"

static void draw_thread_counts(const struct snapshot *snapshot, struct pen pen)
{
	enum { WAITING = THREAD_EXITED + 1, SPINNING, OCCUPATIONS }; // beside the thread states
	static const struct {
		size_t occupation;
		const char *words;
		enum style style;
		bool always;
	} kinds[OCCUPATIONS] = {
		{THREAD_RUNNING, "running", STYLE_GOOD, true},
		{WAITING, "waiting for locks", STYLE_WARNING, true},
		{SPINNING, "spinning", STYLE_WARNING, true},
		{THREAD_PARKED, "idle", STYLE_PLAIN, true},
		{THREAD_UNINTERRUPTIBLE, "uninterruptible", STYLE_WARNING, false},
		{THREAD_STOPPED, "stopped", STYLE_WARNING, false},
		{THREAD_EXITED, "exited", STYLE_PLAIN, false},
	};
	size_t counts[OCCUPATIONS] = {0}, total = snapshot_count_threads(snapshot);
	size_t waiting_coroutines = 0;
	const char *coroutine = "";
	vec_each (each, &snapshot->actors) {
		const struct actor *actor = *each;
		size_t occupation = actor->state;
		if (actor->state != THREAD_STOPPED && actor->waits_for &&
		    actor->waits_for->kind->role == ROLE_LOCK)
			occupation = actor->spinning ? SPINNING : WAITING;
		counts[occupation] += actor->thread != NULL;
		waiting_coroutines += !actor->thread && occupation == WAITING;
		coroutine = actor->thread ? coroutine : actor->noun;
	}

	pen_format(&pen, STYLE_PLAIN, " %zu thread%s", total, plural(total));
	for (size_t i = 0; i < OCCUPATIONS; i++) {
		size_t count = counts[kinds[i].occupation];
		if (!count && !kinds[i].always)
			continue;
		pen_write(&pen, STYLE_PLAIN, i ? ", " : ": ");
		pen_format(&pen, count ? kinds[i].style : STYLE_PLAIN, "%zu %s", count,
			   kinds[i].words);
	}
	if (total < snapshot->actors.count)
		pen_format(&pen, STYLE_PLAIN, "; %zu %s%s", snapshot->actors.count - total,
			   coroutine, plural(snapshot->actors.count - total));
	if (waiting_coroutines)
		pen_format(&pen, STYLE_WARNING, ", %zu waiting for locks", waiting_coroutines);
	if (snapshot->sampler)
		pen_format(&pen, STYLE_DIM, "; sampler %s", snapshot->sampler);
}

static struct cell source_text(const struct ui_state *state)
{
	const struct feed_item *item = &state->update.item;
	if (state->options.file)
		return cell_format("%s, %s", path_base(state->options.file),
				   cell_time(item->snapshot->time, "%F %T").text);
	if (state->update.state != FEED_LIVE)
		return (struct cell){0};
	struct duration_text interval = duration_text(state->options.interval_s);
	if (item->rate_hz <= 0)
		return cell_format("every %s", interval.text);
	return cell_format("%s%.*f Hz, own CPU %.1f%%, every %s", item->slowed ? "slowed to " : "",
			   item->rate_hz < 9.95, item->rate_hz, 100 * item->cpu_share,
			   interval.text);
}

static void draw_title(const struct ui_state *state, struct pen pen)
{
	enum { ROOM_FOR_NAMES = 30 };
	struct cell source = source_text(state);
	int width = text_width(source.text) + 2;
	struct pen names = pen_take(&pen, MAX(pen_room(pen) - width, ROOM_FOR_NAMES));
	pen_format(&pen, state->update.item.slowed ? STYLE_WARNING : STYLE_DIM, " %s", source.text);

	pen_write(&names, STYLE_PLACE, " lockwatch");
	vec_each (process, &state->snapshot->processes) {
		pen_format(&names, STYLE_STRONG, "  %s", process->name ? process->name : "?");
		pen_format(&names, STYLE_PLAIN, " (pid %d)", process->pid);
	}
}

static void draw_position(struct ui_state *state, struct pen pen)
{
	const struct feed_item *item = &state->update.item;
	struct cell total = cell_format("%.3fs", item->duration_s);
	pen_write(&pen, STYLE_STRONG, item->playing ? " Playing " : " Paused  ");
	pen_format(&pen, STYLE_PLAIN, "%*.3fs of %s [", text_width(total.text) - 1, item->at_s,
		   total.text);
	struct pen bar = state->position_bar = pen_take(&pen, pen_room(pen) - 2);
	pen_write(&pen, STYLE_PLAIN, "]");
	double done = item->duration_s > 0 ? fmin(item->at_s / item->duration_s, 1) : 1;
	pen_fill(pen_take(&bar, (int)ceil(done * pen_room(bar))), STYLE_PLACE, theme_bar(1));
	pen_fill(bar, STYLE_DIM, theme_glyph(GLYPH_RULE));
}

PRINTF_LIKE(4, 5)
static void draw_banner(struct area *area, int max_height, enum style style, const char *format,
			...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = vformat_string(format, args);
	va_end(args);
	struct area room = *area;
	room.height = MIN(room.height, max_height);
	area_take_top(area, draw_paragraph(room, style, text));
}

// Why the snapshot does not move.
static void draw_standstill(const struct ui_state *state, struct area *area)
{
	const char *what = state->paused ? "Paused; Z goes on. This snapshot is"
			   : state->update.state == FEED_EXITED
				   ? "The process has exited. This is its last snapshot,"
			   : state->update.state == FEED_FAILED
				   ? "Reading failed (quit to see why). This is the last snapshot,"
				   : NULL;
	if (what)
		draw_banner(area, 1, STYLE_BANNER_WARNING, "%s from %s.", what,
			    cell_time(state->snapshot->time, "%T").text);
}

// " 2 of 3", or nothing for the only one.
static struct cell which_of(size_t index, size_t count, const char *before, const char *after)
{
	return count > 1 ? cell_format("%s %zu of %zu%s", before, index + 1, count, after)
			 : cell_text("");
}

// The worst come first, unless the user has gone on to one that would not fit.
static void draw_findings(struct ui_state *state, int height, struct area *area)
{
	const struct snapshot *snapshot = state->snapshot;
	size_t count = snapshot->findings.count, shown = MIN(count, 1 + (size_t)height / 24);
	size_t visited = MIN(state->findings_visited, count);
	size_t first = visited > shown ? visited - shown : 0;
	int top = area->top;
	for (size_t i = first; i < first + shown; i++) {
		const struct finding *finding = &snapshot->findings.at[i];
		draw_banner(area, MAX(1, MIN(height / 7, 3)),
			    finding->kind->is_hang ? STYLE_BANNER_HANG : STYLE_BANNER_WARNING,
			    "%s%s: %s", finding->kind->heading,
			    which_of(i, count, " (finding", ")").text, finding->summary ?: "");
	}
	for (int y = top; y < area->top; y++)
		state_add_button(state, (struct pen){y, 0, area->width}, 'f');
	if (!count && snapshot->unseen.count)
		draw_banner(area, MAX(1, MIN(height / 6, 4)), STYLE_BANNER_WARNING, CANNOT_TELL,
			    snapshot->unseen.at->what, snapshot->unseen.at->next);
	else if (!count && height > 11)
		draw_banner(area, 1, STYLE_GOOD, "No deadlock, hang or stall found.");
}

static void draw_warnings(struct ui_state *state, int height, struct area *area)
{
	enum { WIDTH_FOR_A_MODULE = 50 };
	const struct feed_item *item = &state->update.item;
	const struct snapshot *snapshot = item->snapshot;
	int top = area->top;
	if (item->damage)
		draw_banner(area, 2, STYLE_WARNING, "warning: %s", item->damage);
	size_t count = 0, shown = 0;
	vec_each (warning, &snapshot->warnings)
		count += !is_about_missing_names(*warning);
	vec_each (warning, &snapshot->warnings)
		if (!is_about_missing_names(*warning) && shown <= (size_t)height / 24)
			draw_banner(area, 2, STYLE_WARNING, "warning%s: %s",
				    which_of(shown++, count, "", "").text, *warning);
	AUTO_FREE char *folded =
		missing_names_line(snapshot, (size_t)MAX(1, area->width / WIDTH_FOR_A_MODULE));
	if (folded)
		draw_banner(area, 1, STYLE_WARNING, "%s; w says why", folded);
	for (int y = top; y < area->top; y++)
		state_add_button(state, (struct pen){y, 0, area->width}, 'w');
}

// The newest point is on the right, beside its figure.
static void draw_sparkline(const struct trends *trends, struct pen pen)
{
	static const char label[] = "  contention ";
	enum { FIGURE = sizeof(" 100% ") - 1, SHORTEST = 4, LONGEST = 120 };
	int width = MIN(pen_room(pen) - text_width(label) - FIGURE, LONGEST);
	size_t count = trends->point_count;
	if (width < SHORTEST || !count)
		return;
	size_t shown = MIN(count, (size_t)width);
	pen_take(&pen, pen_room(pen) - text_width(label) - (int)shown - FIGURE);
	pen_write(&pen, STYLE_DIM, label);
	for (size_t i = count - shown; i < count; i++) {
		double share = trends->contention[i];
		if (share > 0)
			pen_write(&pen, share < 0.25 ? STYLE_GOOD : STYLE_WARNING,
				  theme_level(share));
		else
			pen_write(&pen, STYLE_DIM, "_");
	}
	pen_format(&pen, STYLE_PLAIN, " %3.0f%%", 100 * (double)trends->contention[count - 1]);
}

static void draw_tabs(struct ui_state *state, struct pen pen)
{
	for (int i = 0; i < VIEW_COUNT; i++) {
		const struct tab *tab = &state->tabs[i];
		bool current = tab == state->tab;
		struct cell text =
			cell_format(current ? "[%d %s]" : " %d %s ", i + 1, tab->view->name);
		struct pen place = pen_take(&pen, text_width(text.text));
		state_add_button(state, place, '1' + i);
		pen_write(&place, current ? STYLE_HEADING : STYLE_PLAIN, text.text);
	}
	draw_sparkline(state->update.item.trends, pen);
}

void header_draw(struct ui_state *state, struct area *area)
{
	const struct snapshot *snapshot = state->snapshot;
	// On a short screen, a finding matters more than the rest of the header.
	int height = area->height;
	if (height > 3 || !snapshot->findings.count)
		draw_title(state, pen_at(area_take_top(area, 1), 0));
	if (height > 7)
		draw_thread_counts(snapshot, pen_at(area_take_top(area, 1), 0));
	if (state->options.source == SOURCE_RECORDING)
		draw_position(state, pen_at(area_take_top(area, height > 5), 0));
	draw_standstill(state, area);
	draw_findings(state, height, area);
	if (height > 11)
		draw_warnings(state, height, area);
	if (height > 9)
		draw_tabs(state, pen_at(area_take_top(area, 1), 0));
}
