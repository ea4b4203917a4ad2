// Samples on a thread of its own, so that a slow terminal never delays a look. It looks more
// often than it publishes, and the looks in between show in the trends.
#pragma once

#include "feed/feed.h"
#include "sampler/sampler.h"

struct background;

struct background_options {
	double interval_s;   // between pictures
	unsigned long count; // of pictures, after which the feed ends; 0 is no limit
	double rate_hz;	     // of looks
	// Keep to rate_hz. Otherwise it rises to a look for each picture, and falls to save CPU.
	bool insist;
};

// Takes the first look on the calling thread, and publishes it. The sampler is the background's
// until background_finish().
struct error *background_create(struct sampler *sampler, struct feed *feed,
				struct background_options options, struct background **ret);
struct error *background_start(struct background *background);

// Waits for the look in progress, and frees background. Returns the cause of FEED_FAILED.
struct error *background_finish(struct background *background);
