// Clicks and the wheel, on the screen as it was last drawn.
#include <sys/param.h>

#include "ui/actions.h"

enum { WHEEL_LINES = 3 };

static bool is_on(struct pen place, const MEVENT *event)
{
	return event->y == place.y && event->x >= place.x && event->x < place.end;
}

static bool is_within(struct area area, const MEVENT *event)
{
	return event->y >= area.top && event->y < area.top + area.height;
}

static void seek_to(struct ui_state *state, int x)
{
	struct pen bar = state->position_bar;
	double fraction = (double)(x - bar.x) / MAX(pen_room(bar) - 1, 1);
	feed_ask(state->feed,
		 (struct feed_wish){.rewind = true,
				    .skip_s = fraction * state->update.item.duration_s});
}

static void click(struct ui_state *state, const MEVENT *event, key_handler *press)
{
	state->prompt = PROMPT_NONE;
	vec_each (button, &state->buttons) {
		if (is_on(button->place, event)) {
			press(state, button->key);
			return;
		}
	}
	struct table *table = &state->tab->table;
	if (state->focus == FOCUS_HELP) {
		act_focus(state, FOCUS_TABLE);
	} else if (is_on(state->position_bar, event)) {
		seek_to(state, event->x);
	} else if (is_within(state->detail_area, event)) {
		act_focus(state, FOCUS_DETAIL);
	} else if (is_within(table->area, event)) {
		act_focus(state, FOCUS_TABLE);
		table_select(table, table->first_shown + (size_t)(event->y - table->area.top));
		state_note_move(state);
	} else if (event->y == table->area.top - 1 && table_column_at(table, event->x)) {
		act_sort_by(state, (long)table_column_at(table, event->x));
	}
}

// The wheel turns the pane under the pointer, and leaves the focus alone.
static void turn_wheel(struct ui_state *state, const MEVENT *event, long lines)
{
	enum focus focus = state->focus;
	if (focus != FOCUS_HELP)
		state->focus = is_within(state->detail_area, event) ? FOCUS_DETAIL : FOCUS_TABLE;
	act_move(state, lines);
	state->focus = focus;
}

void mouse_handle(struct ui_state *state, key_handler *press)
{
	// Events that arrive together share one KEY_MOUSE, and come out newest first.
	MEVENT events[16];
	size_t count = 0;
	while (count < ARRAY_SIZE(events) && getmouse(&events[count]) == OK)
		count++;
	while (count) {
		const MEVENT *event = &events[--count];
		if (event->bstate & BUTTON1_PRESSED)
			click(state, event, press);
		else if (event->bstate & BUTTON4_PRESSED)
			turn_wheel(state, event, -WHEEL_LINES);
		else if (event->bstate & BUTTON5_PRESSED)
			turn_wheel(state, event, WHEEL_LINES);
	}
}
