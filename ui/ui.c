#include "ui/ui.h"

#include <sys/param.h>

#include "ui/header.h"
#include "ui/keys.h"
#include "ui/screen.h"

enum {
	MIN_TABLE_HEIGHT = 4,
	MIN_SPLIT_HEIGHT = 8, // with less, only the pane that has the focus is shown
	MAX_MESSAGE_HEIGHT = 3,
	KEYS_PER_DRAW = 64,
};

static int choose_table_height(struct ui_state *state, int available)
{
	struct tab *tab = state->tab;
	if (available < MIN_SPLIT_HEIGHT)
		return state->focus == FOCUS_TABLE ? available : 0;
	int wanted = (int)MIN(tab->table.rows.count + 1, (size_t)available);
	tab->table_height = MAX(tab->table_height, wanted);
	return MAX(MIN_TABLE_HEIGHT, MIN(tab->table_height, available / 2));
}

static void draw_panes(struct ui_state *state, struct area area)
{
	struct tab *tab = state->tab;
	struct area table = area_take_top(&area, choose_table_height(state, area.height));
	table_draw(&tab->table, table, state->focus == FOCUS_TABLE);
	struct pen pen = pen_at(table, 1);
	if (!tab->table.rows.count && tab->filter[0])
		pen_format(&pen, STYLE_WARNING, " No row shows '%s'. Esc clears the filter.",
			   tab->filter);
	else if (!tab->table.rows.count && state->snapshot->unseen.count)
		pen_write(&pen, STYLE_WARNING, " Waits may be hidden from lockwatch.");
	else if (!tab->table.rows.count)
		pen_format(&pen, STYLE_GOOD, " %s", tab->view->when_empty);

	state_describe(state);
	state->detail_area = area;
	detail_draw(&state->detail, area, state->focus == FOCUS_DETAIL);
}

// Over the foot of the panes, so that nothing moves.
static void draw_message(const char *message, struct area area)
{
	int room = MAX(area.width - 2, 1), width = text_width(message);
	int height = width <= room ? 1 : MIN(2 + width / (room * 3 / 2), MAX_MESSAGE_HEIGHT);
	struct area foot = area_take_bottom(&area, height);
	for (int line = 0; line < foot.height; line++)
		pen_fill(pen_at(foot, line), STYLE_BANNER_WARNING, " ");
	draw_paragraph(foot, STYLE_BANNER_WARNING, message);
}

static void draw(struct ui_state *state)
{
	erase();
	state->buttons.count = 0;
	struct area area = {0, 0, LINES, COLS};
	if (area.height > 2)
		keys_draw_bar(state, pen_at(area_take_bottom(&area, 1), 0));
	if (state->focus == FOCUS_HELP) {
		detail_draw(&state->help, area, true);
	} else {
		header_draw(state, &area);
		draw_panes(state, area);
	}
	if (state->message)
		draw_message(state->message, area);
	refresh();
}

// False when there was none. Keys that arrive together cost one redraw.
static bool handle_keys(struct ui_state *state)
{
	int count = 0;
	for (int key; count < KEYS_PER_DRAW && !state->quit && (key = getch()) != ERR; count++)
		keys_handle(state, key);
	return count > 0;
}

void ui_run(struct feed *feed, struct ui_options options)
{
	struct ui_state state;
	state_init(&state, feed, options);
	while (!state.quit) {
		state_take_update(&state);
		draw(&state);
		if (options.quit_with_feed && state.update.state != FEED_LIVE)
			break;
		if (handle_keys(&state))
			continue;
		if (!screen_wait(feed_descriptor(feed)))
			break;
		handle_keys(&state); // on the snapshot that the user saw
	}
	state_deinit(&state);
}
