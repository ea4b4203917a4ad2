// The live view. It sees only the snapshots in a feed.
#pragma once

#include "feed/feed.h"
#include "ui/options.h"

// Runs until the user quits or the terminal goes away. The screen must be open, and the feed must
// have its first snapshot.
void ui_run(struct feed *feed, struct ui_options options);
