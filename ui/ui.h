// The live view. It sees only the snapshots in a feed.
#pragma once

#include "model/feed.h"

struct ui_options {
	double interval_s;   // between snapshots, for the header
	bool quit_with_feed; // rather than keep the last picture until the user quits
};

// Runs until the user quits or the terminal goes away. The screen must be open, and the feed must
// have its first snapshot.
void ui_run(struct feed *feed, struct ui_options options);
