// Which processes a look takes in besides those that the user named.
#pragma once

#include "sampler/observed.h"

enum { MAX_FOLLOWED = 32, MAX_TREE = 512 };

// For --children: opens the descendants that are new.
void follow_children(struct sampler *sampler);

// Opens the processes that must act, where they may explain a hang. They go at the end of the list.
void follow_holders(struct sampler *sampler, const struct snapshot *snapshot);
// Searches the host if only that stands between a cycle and its proof. True if it did.
bool follow_prove(struct sampler *sampler, struct snapshot *snapshot);
// Closes the followed processes that explain nothing, and any unnamed one that has exited or
// exec'd. True if there were some. The work since work_before sets how soon to try them again.
bool follow_prune(struct sampler *sampler, const struct snapshot *snapshot, double work_before);

void follow_warn(const struct sampler *sampler, struct snapshot *snapshot);
void follow_forget(struct sampler *sampler);
