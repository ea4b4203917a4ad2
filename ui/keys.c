#include "ui/keys.h"

#include <limits.h>

#include "ui/actions.h"

// Where a key applies: in which panes, and if any is named, to which sources.
enum {
	TABLE = 1 << FOCUS_TABLE,
	DETAIL = 1 << FOCUS_DETAIL,
	HELP = 1 << FOCUS_HELP,
	PANES = TABLE | DETAIL,
	ANYWHERE = PANES | HELP,
	LIVE = 0x10 << SOURCE_PROCESS,
	REPLAY = 0x10 << SOURCE_RECORDING,
};

static void act_help(struct ui_state *state, long unused);
static void act_warnings(struct ui_state *state, long unused);

// In the order of the bar, whose end is left out on a narrow screen.
static const struct binding {
	int keys[4];
	unsigned where;
	void (*act)(struct ui_state *state, long argument);
	long argument;
	const char *name, *label; // on the bar
	const char *names, *help;
} bindings[] = {
	// clang-format off
	{{'q', 'Q', KEY_F(10)}, PANES, act_quit, 0, "q", "Quit", "q F10", "quit"},
	{{'?', 'h', KEY_F(1)}, PANES, act_help, 0, "?", "Help", "? h F1", "this help"},
	{{ESCAPE, 'q', '?', KEY_F(1)}, HELP, act_focus, FOCUS_TABLE, "Esc", "Back", NULL, NULL},
	{{'h', '\r', KEY_ENTER, KEY_LEFT}, HELP, act_focus, FOCUS_TABLE, NULL, NULL, NULL, NULL},
	{{'w'}, HELP, act_focus, FOCUS_TABLE, NULL, NULL, NULL, NULL},
	{{KEY_F(10)}, HELP, act_quit, 0, "F10", "Quit", NULL, NULL},
	{{ESCAPE, KEY_LEFT, '\r', KEY_ENTER}, DETAIL, act_focus, FOCUS_TABLE, "Esc", "Back",
	 NULL, NULL},
	{{' ', 'Z', 'z', 'p'}, PANES | REPLAY, act_pause, 0, "Space", "Play",
	 "Space Z", "play or pause"},
	{{'.'}, PANES | REPLAY, act_step, 1, ", .", "Step", ", .", "one sample back, or on"},
	{{','}, PANES | REPLAY, act_step, -1, NULL, NULL, NULL, NULL},
	{{']'}, PANES | REPLAY, act_seek, 5, "[ ]", "Seek",
	 "[ ] { }", "a twentieth back, or on; to the start, or the end"},
	{{'['}, PANES | REPLAY, act_seek, -5, NULL, NULL, NULL, NULL},
	{{'}'}, PANES | REPLAY, act_seek, 100, NULL, NULL, NULL, NULL},
	{{'{'}, PANES | REPLAY, act_seek, -100, NULL, NULL, NULL, NULL},
	{{'f'}, PANES, act_finding, 0, "f", "Finding", "f", "go to the finding, and then the next"},
	{{'o'}, PANES, act_holder, 0, "o", "Holder", "o", "go to the holder of the lock or wait"},
	{{'/'}, PANES, act_prompt, PROMPT_SEARCH, "/", "Search",
	 "/ n F3 N", "search the rows; next match; previous"},
	{{'n', KEY_F(3)}, PANES, act_search, 1, NULL, NULL, NULL, NULL},
	{{'N', KEY_F(15)}, PANES, act_search, -1, NULL, NULL, NULL, NULL},
	{{'\\', KEY_F(4)}, PANES, act_prompt, PROMPT_FILTER, "\\", "Filter",
	 "\\ F4", "filter the rows; Esc clears the filter"},
	{{ESCAPE}, TABLE, act_clear_filter, 0, NULL, NULL, NULL, NULL},
	{{'>', KEY_F(6)}, PANES, act_next_sort, 1, ">", "Sort",
	 "> F6 < I", "sort by the next column, or the previous; invert"},
	{{'<'}, PANES, act_next_sort, -1, NULL, NULL, NULL, NULL},
	{{'I'}, PANES, act_invert, 0, NULL, NULL, NULL, NULL},
	{{'Z', 'z', ' ', 'p'}, PANES | LIVE, act_pause, 0, "Z", "Pause",
	 "Z Space", "hold the snapshot; sampling goes on"},
	{{'\r', '\n', KEY_ENTER, KEY_RIGHT}, TABLE, act_focus, FOCUS_DETAIL, "Enter", "Stacks",
	 "Enter Right", "go to the stacks; Esc or Left comes back"},
	{{'\t'}, PANES, act_next_tab, 1, "Tab", "View",
	 "Tab Shift-Tab 1-4", "next view, previous view, or by number"},
	{{KEY_BTAB}, PANES, act_next_tab, -1, NULL, NULL, NULL, NULL},
	{{'1'}, PANES, act_show, TAB_LOCKS, NULL, NULL, NULL, NULL},
	{{'2'}, PANES, act_show, TAB_THREADS, NULL, NULL, NULL, NULL},
	{{'3'}, PANES, act_show, TAB_TREE, NULL, NULL, NULL, NULL},
	{{'4'}, PANES, act_show, TAB_BLAME, NULL, NULL, NULL, NULL},
	{{'t', KEY_F(5)}, PANES, act_tree, 0, "t", "Tree", "t F5", "who blocks whom, and back"},
	{{'s', KEY_F(2)}, PANES, act_save, 0, "s", "Save",
	 "s F2", "save a snapshot in the current directory"},
	{{'w'}, PANES, act_warnings, 0, NULL, NULL, "w", "every warning in full"},
	{{'+', '='}, PANES | LIVE | REPLAY, act_refresh, -1, "+ -", "Refresh",
	 "+ -", "refresh more often, or less"},
	{{'-'}, PANES | LIVE | REPLAY, act_refresh, 1, NULL, NULL, NULL, NULL},
	{{KEY_UP, 'k'}, ANYWHERE, act_move, -1, NULL, NULL,
	 "Up Down", "select a row, or scroll; also PgUp, PgDn, Home and End"},
	{{KEY_DOWN, 'j'}, ANYWHERE, act_move, 1, NULL, NULL, NULL, NULL},
	{{KEY_PPAGE}, ANYWHERE, act_page, -1, NULL, NULL, NULL, NULL},
	{{KEY_NPAGE}, ANYWHERE, act_page, 1, NULL, NULL, NULL, NULL},
	{{KEY_HOME}, ANYWHERE, act_move, -LONG_MAX, NULL, NULL, NULL, NULL},
	{{KEY_END}, ANYWHERE, act_move, LONG_MAX, NULL, NULL, NULL, NULL},
	{{CONTROL('L')}, ANYWHERE, act_redraw, 0, NULL, NULL, "Ctrl-L", "redraw"},
	// clang-format on
};

enum { FIRST_BINDINGS = 2 }; // which stay at the left of the bar, whatever else it has to show

static bool suits_source(const struct ui_state *state, const struct binding *binding)
{
	unsigned sources = binding->where & ~(unsigned)ANYWHERE;
	return !sources || (sources & (unsigned)LIVE << state->options.source);
}

static bool applies(const struct ui_state *state, const struct binding *binding)
{
	return (binding->where & 1U << state->focus) && suits_source(state, binding);
}

static void act_help(struct ui_state *state, long unused)
{
	(void)unused;
	static const char *const notes[] = {
		"A red banner is a hang, which will not end by itself. Yellow is a stall:",
		"a wait that has made no progress for a while. Both name the thread at fault.",
		"Contention is the share of the busy threads' time that is lost to locks.",
		"A ? before a holder means that it was inferred, and not read from the lock.",
	};
	struct detail *help = &state->help;
	detail_clear(help);
	help->title = "Help";
	help->first_shown = 0;
	for (size_t i = 0; i < ARRAY_SIZE(bindings); i++)
		if (bindings[i].help && suits_source(state, &bindings[i]))
			detail_add(help, STYLE_PLAIN, "%18s  %s", bindings[i].names,
				   bindings[i].help);
	for (const struct tab *tab = state->tabs; tab < state->tabs + VIEW_COUNT; tab++)
		for (size_t i = 0; i < tab->view->option_count; i++)
			detail_add(help, STYLE_PLAIN, "%18c  in %s, %s", tab->view->options[i].key,
				   tab->view->name, tab->view->options[i].help);
	detail_add(help, STYLE_PLAIN, "%18s  %s", "Mouse",
		   "click rows, titles, tabs and the bar; Shift selects text");
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		detail_add(help, STYLE_DIM, "%s", notes[i]);
	state->focus = FOCUS_HELP;
}

// They take the place of the help.
static void act_warnings(struct ui_state *state, long unused)
{
	(void)unused;
	if (!state->snapshot->warnings.count && !state->update.item.damage) {
		state_say(state, "There are no warnings.");
		return;
	}
	struct detail *pane = &state->help;
	detail_clear(pane);
	pane->title = "Warnings";
	pane->first_shown = 0;
	if (state->update.item.damage)
		detail_add_paragraph(pane, STYLE_PLAIN, 0, "- %s", state->update.item.damage);
	vec_each (warning, &state->snapshot->warnings)
		detail_add_paragraph(pane, STYLE_PLAIN, 0, "- %s", *warning);
	state->focus = FOCUS_HELP;
}

void keys_handle(struct ui_state *state, int key)
{
	if (!key || key == KEY_RESIZE)
		return;
	free(state->message);
	state->message = NULL;
	if (key == KEY_MOUSE) {
		mouse_handle(state, keys_handle);
		return;
	}
	if (state->prompt && prompt_take_key(state, key))
		return;

	const struct view *view = state->tab->view;
	for (size_t i = 0; i < view->option_count && state->focus != FOCUS_HELP; i++) {
		if (view->options[i].key == key) {
			act_choose(state, (long)i);
			return;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(bindings); i++) {
		const struct binding *binding = &bindings[i];
		for (size_t k = 0; k < ARRAY_SIZE(binding->keys); k++) {
			if (binding->keys[k] == key && applies(state, binding)) {
				binding->act(state, binding->argument);
				return;
			}
		}
	}
}

static void draw_item(struct ui_state *state, struct pen *pen, int key, const char *name,
		      enum style style, const char *label)
{
	int width = text_width(name) + text_width(label) + 3;
	if (width > pen_room(*pen))
		return;
	struct pen place = pen_take(pen, width);
	state_add_button(state, place, key);
	pen_format(&place, STYLE_STRONG, " %s", name);
	pen_format(&place, style, " %s ", label);
}

// What the user has set, and may have forgotten.
static void draw_settings(struct ui_state *state, struct pen *pen)
{
	const struct tab *tab = state->tab;
	if (tab->filter[0])
		draw_item(state, pen, '\\', "\\", STYLE_BANNER_WARNING,
			  cell_format("Filter: %.32s", tab->filter).text);
	if (state->paused)
		draw_item(state, pen, 'Z', "Z", STYLE_BANNER_WARNING, "Resume");
	if (tab->table.inverted && !tab->table.sorted_by)
		draw_item(state, pen, 'I', "I", STYLE_BANNER_WARNING, "Inverted");
	for (size_t i = 0; i < tab->view->option_count; i++) {
		const struct view_option *option = &tab->view->options[i];
		draw_item(state, pen, option->key, (char[]){option->key, '\0'}, STYLE_HEADING,
			  option->values[tab->scene.choices[i]]);
	}
}

// NULL for a key that has nothing to offer now, or that draw_settings() has shown.
static const char *label_of(const struct ui_state *state, const struct binding *binding)
{
	if (!applies(state, binding) ||
	    (binding->act == act_finding && !state->snapshot->findings.count) ||
	    (binding->act == act_next_sort && state->tab->table.keeps_order) ||
	    (binding->keys[0] == '\\' && state->tab->filter[0]) ||
	    (binding->act == act_pause && state->paused))
		return NULL;
	return binding->act == act_pause && state->update.item.playing ? "Pause" : binding->label;
}

void keys_draw_bar(struct ui_state *state, struct pen pen)
{
	if (state->prompt) {
		prompt_draw(state, pen);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(bindings); i++) {
		if (i == FIRST_BINDINGS && state->focus != FOCUS_HELP)
			draw_settings(state, &pen);
		const char *label = label_of(state, &bindings[i]);
		if (label)
			draw_item(state, &pen, bindings[i].keys[0], bindings[i].name,
				  STYLE_KEY_LABEL, label);
	}
	pen_fill(pen, STYLE_KEY_LABEL, " ");
}
