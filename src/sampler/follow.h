// Which processes a snapshot takes in besides those that the user named.
#pragma once

#include "sampler/processes.h"

// For --children: opens the descendants that are new.
void follow_children(struct sampler *sampler);

// A pass goes through these in order, and never back.
enum following {
	FOLLOW_HOLDERS, // opens the processes that must act, where they may explain a hang
	FOLLOW_SWEEP,	// searches the host if only that stands between a cycle and its proof
	FOLLOW_PRUNE,	// closes those that explain nothing, and unnamed ones that have ended
};

// Does the next thing that would change the snapshot. False if there is none. With looks_again,
// even those that explain nothing yet stay for the next pass.
bool follow(struct sampler *sampler, struct snapshot *snapshot, bool looks_again,
	    enum following *stage);

void follow_warn(const struct sampler *sampler, struct snapshot *snapshot);
void follow_forget(struct sampler *sampler);
