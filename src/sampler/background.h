// Samples on a thread of its own, so that a slow terminal never delays a snapshot. It takes
// more than it publishes, and those in between show in the trends.
#pragma once

#include "feed/feed.h"
#include "sampler/sampler.h"

struct background;

struct background_options {
	double interval_s;   // between published snapshots
	unsigned long count; // of those, after which the feed ends; 0 is no limit
	double rate_hz;	     // of all snapshots
	// Keep to rate_hz. Otherwise it rises to one for each interval, and falls to save CPU.
	bool insist;
};

// Takes the first snapshot on the calling thread, and publishes it. The sampler is the background's
// until background_finish().
struct error *background_create(struct sampler *sampler, struct feed *feed,
				struct background_options options, struct background **ret);
struct error *background_start(struct background *background);

// Waits for the snapshot in progress, and frees background. Returns the cause of FEED_FAILED.
struct error *background_finish(struct background *background);
