// Samples on a thread of its own, so that a slow terminal never delays a look.
#pragma once

#include "model/feed.h"
#include "sample/sampler.h"

struct background;

// Takes one look on the calling thread, and publishes it.
struct error *background_look(struct sampler *sampler, struct feed *feed);

// Looks every interval_s from now, count times (SIZE_MAX for no limit), and then ends the feed.
// The sampler is the thread's until background_stop().
struct error *background_start(struct sampler *sampler, struct feed *feed, double interval_s,
			       size_t count, struct background **ret);

// Waits for the look in progress, and frees background. Returns the cause of FEED_FAILED.
struct error *background_stop(struct background *background);
