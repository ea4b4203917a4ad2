// Hands the newest snapshot from a producer thread to a reader. The producer never waits: a
// snapshot that the reader has not taken is replaced by the next.
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

struct feed;

enum feed_state {
	FEED_LIVE,
	FEED_EXITED,   // the target is gone
	FEED_FAILED,   // the producer cannot go on, and its owner knows why
	FEED_COMPLETE, // as many snapshots as were asked for
};

struct feed_update {
	struct snapshot *snapshot; // the newest; NULL before the first
	double cost_s;		   // how long it took to make
	bool hang_seen;		   // in any snapshot so far, taken or not
	enum feed_state state;
};

struct error *feed_create(struct feed **ret);
void feed_destroy(struct feed *feed); // accepts NULL

void feed_publish(struct feed *feed, struct snapshot *snapshot,
		  double cost_s);			 // takes the reference
void feed_end(struct feed *feed, enum feed_state state); // the last snapshot stays

int feed_descriptor(const struct feed *feed);	 // readable when feed_take() has news
struct feed_update feed_take(struct feed *feed); // the caller releases the snapshot
