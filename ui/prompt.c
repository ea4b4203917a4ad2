// Search and filter, which act as their text is typed.
#include <string.h>
#include <unistr.h>

#include "ui/actions.h"

void act_prompt(struct ui_state *state, long prompt)
{
	state->prompt = (enum prompt)prompt;
	state->focus = FOCUS_TABLE;
	state->search_failed = false;
	if (prompt == PROMPT_SEARCH)
		state->search[0] = '\0';
}

void act_search(struct ui_state *state, long direction)
{
	if (!state->search[0]) {
		act_prompt(state, PROMPT_SEARCH);
		return;
	}
	state->search_failed = !table_search(&state->tab->table, state->search, (int)direction);
	if (!state->search_failed)
		state_note_move(state);
	else if (!state->prompt)
		state_say(state, "No row shows '%s'.", state->search);
}

// False if the key is not one that edits.
static bool edit(char *text, int key)
{
	size_t length = strlen(text);
	if (key == KEY_BACKSPACE || key == '\b' || key == DELETE) {
		const uint8_t *start = (uint8_t *)text,
			      *last = u8_prev(&(ucs4_t){0}, start + length, start);
		length = last ? (size_t)(last - start) : length - (length > 0); // or one stray byte
	} else if (key == CONTROL('U')) {
		length = 0;
	} else if (key < ' ' || key > 0xff) {
		return false;
	} else if (length + 1 < LONGEST_QUERY) {
		text[length++] = (char)key;
	}
	text[length] = '\0';
	return true;
}

bool prompt_take_key(struct ui_state *state, int key)
{
	bool filtering = state->prompt == PROMPT_FILTER;
	if (key == ESCAPE || key == '\r' || key == '\n' || key == KEY_ENTER) {
		if (key == ESCAPE && filtering)
			act_clear_filter(state, 0);
		state->prompt = PROMPT_NONE;
	} else if (!edit(filtering ? state->tab->filter : state->search, key)) {
		if (key != KEY_F(3) && key != KEY_F(15) && key != KEY_UP && key != KEY_DOWN)
			state->prompt = PROMPT_NONE;
		return false;
	} else if (filtering) {
		state_list(state);
	} else {
		act_search(state, 0);
	}
	return true;
}

void prompt_draw(const struct ui_state *state, struct pen pen)
{
	bool filtering = state->prompt == PROMPT_FILTER;
	pen_write(&pen, STYLE_KEY_LABEL, filtering ? " Filter: " : " Search: ");
	pen_format(&pen, state->search_failed ? STYLE_HANG : STYLE_STRONG, "%s_%s",
		   filtering ? state->tab->filter : state->search,
		   state->search_failed ? " (not found)" : "");
	const char *hint =
		filtering ? "  Enter keeps it, Esc clears it " : "  F3 next, Enter done ";
	pen_take(&pen, pen_room(pen) - text_width(hint));
	pen_write(&pen, STYLE_DIM, hint);
}
