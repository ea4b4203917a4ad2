// Runs --exec in the background, under a keeper process that enforces its time limit and adopts
// whatever it leaves behind, so that none of that is taken for the watched command's.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct hook_variable {
	const char *name, *value; // a NULL value is set as empty
};

struct hooks {
	const char *command;
	double limit_s;
	VEC(int) running; // pipes that close as each hook ends
};

// variables ends with a NULL name. The keeper is our child, for the caller to reap.
struct error *hooks_start(struct hooks *hooks, const struct hook_variable *variables,
			  pid_t *ret_keeper);
// Waits for those that are running, for no longer than their limit.
void hooks_finish(struct hooks *hooks);
// True if any hook has been running since the last call.
bool hooks_forget_ended(struct hooks *hooks);
