#include "ui/keys.h"

#include <limits.h>

#define CONTROL(letter) ((letter)&0x1f)

enum { ESCAPE = 27, ANYWHERE = FOCUS_TABLE | FOCUS_DETAIL };

static void move_lines(struct ui_state *state, long count)
{
	if (state->focus == FOCUS_DETAIL) {
		detail_scroll(&state->detail, count);
		return;
	}
	table_move(&state->table, count);
	state->detail.first_shown = 0;
	state->detail_stale = true;
}

static void move_pages(struct ui_state *state, long count)
{
	int page = state->focus == FOCUS_DETAIL ? state->detail.page : state->table.page;
	move_lines(state, count * page);
}

static void set_focus(struct ui_state *state, long focus)
{
	state->focus = (enum focus)focus;
	table_move(&state->table, 0); // to read a row's stacks is to choose it
}

static void redraw(struct ui_state *state, long unused)
{
	(void)state;
	(void)unused;
	clearok(curscr, true);
}

static void quit(struct ui_state *state, long unused)
{
	(void)unused;
	state->quit = true;
}

static const struct binding {
	int keys[4];
	unsigned where; // the focus in which it applies
	void (*act)(struct ui_state *state, long argument);
	long argument;
	const char *key_name, *label; // for the bar; a NULL name stands for the arrows
} bindings[] = {
	{{'q', 'Q', KEY_F(10)}, ANYWHERE, quit, 0, "q", "Quit"},
	{{KEY_UP}, ANYWHERE, move_lines, -1, NULL, NULL},
	{{KEY_DOWN}, FOCUS_TABLE, move_lines, 1, NULL, "Select"},
	{{KEY_DOWN}, FOCUS_DETAIL, move_lines, 1, NULL, "Scroll"},
	{{'\r', '\n', KEY_ENTER, KEY_RIGHT},
	 FOCUS_TABLE,
	 set_focus,
	 FOCUS_DETAIL,
	 "Enter",
	 "Stacks"},
	{{ESCAPE, KEY_LEFT, '\r', KEY_ENTER}, FOCUS_DETAIL, set_focus, FOCUS_TABLE, "Esc", "Back"},
	{{KEY_PPAGE}, ANYWHERE, move_pages, -1, NULL, NULL},
	{{KEY_NPAGE}, ANYWHERE, move_pages, 1, "PgUp/PgDn", "Page"},
	{{KEY_HOME}, ANYWHERE, move_lines, -LONG_MAX, NULL, NULL},
	{{KEY_END}, ANYWHERE, move_lines, LONG_MAX, "Home/End", "First/Last"},
	{{CONTROL('L')}, ANYWHERE, redraw, 0, NULL, NULL},
};

void keys_handle(struct ui_state *state, int key)
{
	for (size_t i = 0; key && i < ARRAY_SIZE(bindings); i++) {
		const struct binding *binding = &bindings[i];
		for (size_t k = 0; k < ARRAY_SIZE(binding->keys); k++) {
			if (binding->keys[k] == key && (binding->where & state->focus)) {
				binding->act(state, binding->argument);
				return;
			}
		}
	}
}

void keys_draw_bar(const struct ui_state *state, struct pen pen)
{
	for (size_t i = 0; i < ARRAY_SIZE(bindings); i++) {
		const struct binding *binding = &bindings[i];
		if (!binding->label || !(binding->where & state->focus))
			continue;
		const char *name =
			binding->key_name ? binding->key_name : theme_glyph(GLYPH_UP_DOWN);
		struct cell key = cell_format(" %s ", name),
			    label = cell_format(" %s ", binding->label);
		if (text_width(key.text) + text_width(label.text) > pen_room(pen))
			break;
		pen_write(&pen, STYLE_STRONG, key.text);
		pen_write(&pen, STYLE_KEY_LABEL, label.text);
	}
	pen_fill(pen, STYLE_KEY_LABEL, " ");
}
