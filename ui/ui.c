#include "ui/ui.h"

#include <sys/param.h>

#include "ui/header.h"
#include "ui/keys.h"
#include "ui/screen.h"

enum {
	MIN_TABLE_HEIGHT = 4,
	MIN_SPLIT_HEIGHT = 8, // with less, only the pane that has the focus is shown
	KEYS_PER_DRAW = 64,
};

static const struct view *const views[] = {&locks_view};

static void take_update(struct ui_state *state, struct feed *feed)
{
	struct feed_update old = state->update;
	state->update = feed_take(feed);
	if (state->update.snapshot != old.snapshot) {
		detail_clear(&state->detail);
		state->detail_stale = true;
		state->table.rows.count = 0;
		state->view->list(&(struct scene){.snapshot = state->update.snapshot},
				  &state->table);
		table_arrange(&state->table);
	}
	snapshot_release(old.snapshot);
}

static void describe_selection(struct ui_state *state)
{
	const struct snapshot *snapshot = state->update.snapshot;
	const struct row *row = table_selection(&state->table);
	detail_clear(&state->detail);
	if (row) {
		state->view->describe(&(struct scene){.snapshot = snapshot}, row->item,
				      &state->detail);
	} else {
		state->detail.title = "all threads";
		detail_add_threads(&state->detail, "thread", snapshot->threads.at,
				   snapshot->threads.count);
	}
	state->detail_stale = false;
}

static int choose_table_height(struct ui_state *state, int available)
{
	if (available < MIN_SPLIT_HEIGHT)
		return state->focus == FOCUS_TABLE ? available : 0;
	int wanted = (int)MIN(state->table.rows.count + 1, (size_t)available);
	state->table_height = MAX(state->table_height, wanted);
	return MAX(MIN_TABLE_HEIGHT, MIN(state->table_height, available * 2 / 5));
}

static void draw(struct ui_state *state, struct ui_options options)
{
	if (state->detail_stale)
		describe_selection(state);

	erase();
	struct area area = {0, 0, LINES, COLS};
	if (area.height > 2)
		keys_draw_bar(state, pen_at(area_take_bottom(&area, 1), 0));
	header_draw(&state->update, options.interval_s, &area);

	struct area table = area_take_top(&area, choose_table_height(state, area.height));
	table_draw(&state->table, table, state->focus == FOCUS_TABLE);
	if (!state->table.rows.count) {
		struct pen pen = pen_at(table, 1);
		pen_format(&pen, STYLE_GOOD, " %s", state->view->when_empty);
	}
	detail_draw(&state->detail, area, state->focus == FOCUS_DETAIL);
	refresh();
}

// False when there was none. Keys that arrive together cost one redraw.
static bool handle_keys(struct ui_state *state)
{
	int count = 0;
	for (int key; count < KEYS_PER_DRAW && !state->quit && (key = getch()) != ERR; count++) {
		keys_handle(state, key);
		if (state->detail_stale && state->focus == FOCUS_DETAIL)
			describe_selection(state);
	}
	return count > 0;
}

void ui_run(struct feed *feed, struct ui_options options)
{
	const struct view *view = views[0];
	struct ui_state state = {
		.view = view,
		.table = {.columns = view->columns, .column_count = view->column_count},
		.focus = FOCUS_TABLE,
	};
	while (!state.quit) {
		take_update(&state, feed);
		draw(&state, options);
		if (options.quit_with_feed && state.update.state != FEED_LIVE)
			break;
		if (handle_keys(&state))
			continue;
		if (!screen_wait(feed_descriptor(feed)))
			break;
		handle_keys(&state); // on the picture that the user saw
	}
	detail_clear(&state.detail);
	table_deinit(&state.table);
	snapshot_release(state.update.snapshot);
}
