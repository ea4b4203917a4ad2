// The live view. It sees only the snapshots in a feed.
#pragma once

#include "feed/feed.h"

enum ui_source { SOURCE_PROCESS, SOURCE_SNAPSHOT, SOURCE_RECORDING };

struct ui_options {
	enum ui_source source;
	const char *file;    // its name, unless it is a process
	double interval_s;   // between snapshots
	bool quit_with_feed; // rather than keep the last snapshot until the user quits
};

// Runs until the user quits or the terminal goes away. The screen must be open, and the feed must
// have its first snapshot.
void ui_run(struct feed *feed, struct ui_options options);
