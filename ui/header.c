#include "ui/header.h"

#include <ctype.h>
#include <sys/param.h>
#include <time.h>

#include "base/text.h"
#include "ui/table.h"

enum occupation { RUNNING, WAITING, SPINNING, IDLE, IN_KERNEL, STOPPED, EXITED, OCCUPATIONS };

static enum occupation occupation_of(const struct thread *thread)
{
	static const enum occupation by_state[] = {
		[THREAD_RUNNING] = RUNNING,
		[THREAD_PARKED] = IDLE,
		[THREAD_UNINTERRUPTIBLE] = IN_KERNEL,
		[THREAD_STOPPED] = STOPPED,
		[THREAD_EXITED] = EXITED,
	};
	if (thread->state != THREAD_STOPPED && thread->waits_for &&
	    thread->waits_for->role == ROLE_LOCK)
		return thread->spinning ? SPINNING : WAITING;
	return by_state[thread->state];
}

static void draw_thread_counts(const struct snapshot *snapshot, struct pen pen)
{
	static const struct {
		const char *words;
		enum style style;
		bool always;
	} kinds[OCCUPATIONS] = {
		[RUNNING] = {"running", STYLE_GOOD, true},
		[WAITING] = {"waiting for locks", STYLE_WARNING, true},
		[SPINNING] = {"spinning", STYLE_WARNING, false},
		[IDLE] = {"idle", STYLE_PLAIN, true},
		[IN_KERNEL] = {"uninterruptible", STYLE_WARNING, false},
		[STOPPED] = {"stopped", STYLE_WARNING, false},
		[EXITED] = {"exited", STYLE_PLAIN, false},
	};
	size_t counts[OCCUPATIONS] = {0};
	vec_each (thread, &snapshot->threads)
		counts[occupation_of(*thread)]++;

	size_t total = snapshot->threads.count;
	pen_format(&pen, STYLE_PLAIN, " %zu thread%s", total, plural(total));
	for (size_t i = 0; i < OCCUPATIONS; i++) {
		if (!counts[i] && !kinds[i].always)
			continue;
		pen_write(&pen, STYLE_PLAIN, i ? ", " : ": ");
		pen_format(&pen, counts[i] ? kinds[i].style : STYLE_PLAIN, "%zu %s", counts[i],
			   kinds[i].words);
	}
}

static void draw_title(const struct feed_update *update, double interval_s, struct pen pen)
{
	struct cell cost = cell_format("  every %s, sample %s ", duration_text(interval_s).text,
				       duration_text(update->cost_s).text);
	int cost_width = text_width(cost.text);
	bool show_cost = update->state == FEED_LIVE && pen_room(pen) >= 2 * cost_width;
	struct pen names = pen_take(&pen, pen_room(pen) - (show_cost ? cost_width : 0));
	pen_write(&pen, STYLE_DIM, cost.text);

	pen_write(&names, STYLE_PLACE, " lockwatch");
	vec_each (process, &update->snapshot->processes) {
		pen_format(&names, STYLE_STRONG, "  %s", process->name ? process->name : "?");
		pen_format(&names, STYLE_PLAIN, " (pid %d)", process->pid);
	}
}

static void draw_banner(struct area *area, int max_height, enum style style, const char *text)
{
	struct area room = *area;
	room.height = MIN(room.height, max_height);
	area_take_top(area, draw_paragraph(room, style, text));
}

static void draw_end(const struct feed_update *update, struct area *area)
{
	time_t when = (time_t)update->snapshot->time;
	struct tm local;
	char clock[16] = "?";
	if (localtime_r(&when, &local))
		strftime(clock, sizeof(clock), "%T", &local);
	const char *what = update->state == FEED_EXITED ? "The process has exited"
							: "Sampling failed (quit to see why)";
	draw_banner(area, 1, STYLE_BANNER_WARNING,
		    cell_format("%s. This is its last picture, from %s.", what, clock).text);
}

static void draw_finding(const struct finding *finding, size_t unshown, int max_height,
			 struct area *area)
{
	struct cell kind = cell_format("%s", finding_kind_name(finding->kind));
	for (char *letter = kind.text; *letter; letter++)
		*letter = (char)toupper(*letter);
	struct cell more = {0};
	if (unshown)
		more = cell_format(" (+%zu more finding%s)", unshown, plural(unshown));
	AUTO_FREE char *text = format_string("%s%s: %s", kind.text, more.text,
					     finding->summary ? finding->summary : "");
	draw_banner(area, max_height,
		    finding->kind == FINDING_STALL ? STYLE_BANNER_WARNING : STYLE_BANNER_HANG,
		    text);
}

void header_draw(const struct feed_update *update, double interval_s, struct area *area)
{
	const struct snapshot *snapshot = update->snapshot;
	// On a short screen, a finding matters more than the rest of the header.
	int height = area->height;
	if (height > 3 || !snapshot->findings.count)
		draw_title(update, interval_s, pen_at(area_take_top(area, 1), 0));
	if (height > 7)
		draw_thread_counts(snapshot, pen_at(area_take_top(area, 1), 0));
	if (update->state == FEED_EXITED || update->state == FEED_FAILED)
		draw_end(update, area);

	size_t allowed = 1 + (size_t)height / 24, count = snapshot->findings.count;
	size_t shown = MIN(count, allowed);
	for (size_t i = 0; i < shown; i++)
		draw_finding(&snapshot->findings.at[i], i + 1 == shown ? count - shown : 0,
			     MAX(1, MIN(height / 7, 3)), area);

	count = snapshot->warnings.count;
	shown = height > 11 ? MIN(count, allowed) : 0;
	for (size_t i = 0; i < shown; i++) {
		struct cell text = cell_format("warning: %s", snapshot->warnings.at[i]);
		if (count > 1)
			text = cell_format("warning %zu of %zu: %s", i + 1, count,
					   snapshot->warnings.at[i]);
		draw_banner(area, 2, STYLE_WARNING, text.text);
	}
}
