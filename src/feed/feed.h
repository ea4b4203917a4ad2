// Hands the newest snapshot from a producer thread to a reader, and the reader's wishes back. The
// producer never waits for the reader: a snapshot that was not taken is replaced by the next.
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

struct feed;
struct trends;

enum feed_state {
	FEED_LIVE,
	FEED_EXITED,   // the target is gone
	FEED_FAILED,   // the producer cannot go on, and its owner knows why
	FEED_COMPLETE, // as many snapshots as were asked for
};

struct feed_item {
	struct snapshot *snapshot; // NULL before the first
	struct trends *trends;

	// Of a running process.
	double rate_hz;	  // samples a second; 0 until known
	double cpu_share; // ours; 1 is a whole CPU
	bool slowed;	  // to fewer samples than usual, or than were asked for

	// Of a recording.
	double at_s, duration_s;
	bool playing;
	const char *damage; // how it ends early, once that is known; interned
};

struct feed_update {
	struct feed_item item; // the newest
	bool hang_seen;	       // in any snapshot so far, taken or not
	bool finding_seen;     // the same, stalls included
	enum feed_state state;
};

// Wishes add up until the producer takes them. A zeroed one asks for nothing.
struct feed_wish {
	bool stop;
	double interval_s; // between snapshots from now on

	// Of a recording, in this order.
	bool rewind;
	double skip_s;
	long steps; // in samples
	bool toggle_play;
};

struct error *feed_create(struct feed **ret);
void feed_destroy(struct feed *feed); // accepts NULL

void feed_item_release(struct feed_item *item);

// For the producer.
void feed_publish(struct feed *feed, struct feed_item item); // takes its references
void feed_end(struct feed *feed, enum feed_state state);     // the last snapshot stays
// Sleeps until there is a wish, or until deadline, which is on clock_now()'s scale or INFINITY.
struct feed_wish feed_await_wish(struct feed *feed, double deadline);
bool feed_is_stopped(struct feed *feed);

// For the reader.
int feed_descriptor(const struct feed *feed);	 // readable when feed_take() has news
struct feed_update feed_take(struct feed *feed); // the caller releases the item
void feed_ask(struct feed *feed, struct feed_wish wish);
