#include "ui/state.h"

#include "base/clock.h"

static const double HOLD_STILL_S = 1.5; // so that a row does not slip from under the next key

static const struct view *const views[VIEW_COUNT] = {
	[TAB_LOCKS] = &locks_view,
	[TAB_THREADS] = &threads_view,
	[TAB_TREE] = &tree_view,
	[TAB_BLAME] = &blame_view,
};

void state_init(struct ui_state *state, struct feed *feed, struct ui_options options)
{
	*state = (struct ui_state){.feed = feed, .options = options, .moved_at = -INFINITY};
	for (size_t i = 0; i < VIEW_COUNT; i++)
		state->tabs[i] = (struct tab){.view = views[i], .table = views[i]->table};
	state->tab = state->tabs;
}

void state_deinit(struct ui_state *state)
{
	detail_clear(&state->detail);
	detail_clear(&state->help);
	for (size_t i = 0; i < VIEW_COUNT; i++)
		table_deinit(&state->tabs[i].table);
	feed_item_release(&state->update.item);
	vec_free(&state->buttons);
	free(state->message);
}

static void list_rows(struct ui_state *state, bool held)
{
	struct tab *tab = state->tab;
	detail_clear(&state->detail);
	state->detail_stale = true;
	table_clear(&tab->table);
	state->snapshot = tab->scene.snapshot = state->update.item.snapshot;
	tab->scene.trends = state->update.item.trends;
	tab->view->list(&tab->scene, &tab->table);
	table_filter(&tab->table, tab->filter);
	tab->table.held = held;
	table_arrange(&tab->table);
}

void state_list(struct ui_state *state)
{
	list_rows(state, false);
}

void state_take_update(struct ui_state *state)
{
	struct feed_update spare = feed_take(state->feed);
	if (!state->paused) {
		struct feed_update old = state->update;
		state->update = spare;
		spare = old;
		if (state->update.item.trends != old.item.trends)
			list_rows(state, clock_now() - state->moved_at < HOLD_STILL_S);
	}
	feed_item_release(&spare.item);
}

void state_show(struct ui_state *state, enum tab_id id)
{
	table_clear(&state->tab->table);
	state->tab = &state->tabs[id];
	state->focus = FOCUS_TABLE;
	state->detail.first_shown = 0;
	state_list(state);
}

void state_note_move(struct ui_state *state)
{
	state->moved_at = clock_now();
	state->detail.first_shown = 0;
	state->detail_stale = true;
}

void state_describe(struct ui_state *state)
{
	if (!state->detail_stale)
		return;
	const struct snapshot *snapshot = state->snapshot;
	const struct row *row = table_selection(&state->tab->table);
	detail_clear(&state->detail);
	state->detail.full = state->options.full;
	if (row) {
		state->detail.snapshot = snapshot;
		state->detail.is_live = state->options.source == SOURCE_PROCESS;
		state->tab->view->describe(row->item, &state->detail);
	} else {
		state->detail.title = "all threads";
		detail_add_actors(&state->detail, NULL, snapshot->actors.at,
				  snapshot->actors.count);
	}
	state->detail_stale = false;
}

void state_say(struct ui_state *state, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	free(state->message);
	state->message = vformat_string(format, args);
	va_end(args);
}

void state_add_button(struct ui_state *state, struct pen place, int key)
{
	vec_push(&state->buttons, (struct button){place, key});
}
