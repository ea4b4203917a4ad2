// What the screen shows, and what the keys act on.
#pragma once

#include "model/feed.h"
#include "ui/view.h"

enum focus { FOCUS_TABLE = 1 << 0, FOCUS_DETAIL = 1 << 1 };

struct ui_state {
	struct feed_update update;
	const struct view *view;
	struct table table;
	struct detail detail;
	bool detail_stale; // the snapshot or the selection has changed
	enum focus focus;
	int table_height; // only ever grows, so that the stacks do not jump as locks come and go
	bool quit;
};
