// What the screen shows, and what the keys act on.
#pragma once

#include "feed/feed.h"
#include "ui/options.h"
#include "ui/view.h"

enum focus { FOCUS_TABLE, FOCUS_DETAIL, FOCUS_HELP };
enum prompt { PROMPT_NONE, PROMPT_SEARCH, PROMPT_FILTER };
enum tab_id { TAB_LOCKS, TAB_THREADS, TAB_TREE, TAB_BLAME, VIEW_COUNT };
enum { LONGEST_QUERY = 128 };

// A view, and what the user has done in it.
struct tab {
	const struct view *view;
	struct table table; // has rows only while the tab is shown
	struct scene scene;
	char filter[LONGEST_QUERY];
	int table_height; // only ever grows, so that the stacks do not jump as rows come and go
};

// A place on the screen where a click stands for a key.
struct button {
	struct pen place;
	int key;
};

struct ui_state {
	struct feed *feed;
	struct ui_options options;
	struct feed_update update;
	bool paused, quit;

	struct tab tabs[VIEW_COUNT], *tab;
	const struct snapshot *snapshot; // that the rows were made from
	enum tab_id before_tree;
	struct detail detail, help;
	bool detail_stale; // the snapshot or the selection has changed
	enum focus focus;
	size_t findings_visited;
	double moved_at; // when the user last moved the selection

	enum prompt prompt;
	char search[LONGEST_QUERY];
	bool search_failed;
	char *message; // shown until the next key

	// As last drawn, for the mouse.
	VEC(struct button) buttons;
	struct pen position_bar;
	struct area detail_area;
};

void state_init(struct ui_state *state, struct feed *feed, struct ui_options options);
void state_deinit(struct ui_state *state);

void state_take_update(struct ui_state *state);
void state_list(struct ui_state *state); // after a change to the order, the filter or a choice
void state_show(struct ui_state *state, enum tab_id id);
void state_note_move(struct ui_state *state); // after the user has moved the selection
void state_describe(struct ui_state *state);  // brings the detail up to date

void state_say(struct ui_state *state, const char *format, ...) PRINTF_LIKE(2, 3);
void state_add_button(struct ui_state *state, struct pen place, int key);
