// Plays a recording into a feed, on a thread of its own, so that a seek never delays a key.
#pragma once

#include "feed/feed.h"
#include "store/recording.h"

struct player;

// recording_duration(), which also refuses a recording that has nothing to show.
struct error *player_measure(struct recording *recording, double *ret);

// Publishes the first sample. The recording is the player's until player_finish().
struct error *player_create(struct recording *recording, const char *name, struct feed *feed,
			    double interval_s, struct player **ret);
struct error *player_start(struct player *player); // plays, and obeys the feed's wishes
// Stops and frees the player. Returns the cause of FEED_FAILED.
struct error *player_finish(struct player *player);
