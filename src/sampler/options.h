#pragma once

#include "resolve/context.h"
#include "symbols/symbols.h"

enum stop_policy {
	STOP_AUTO, // stop running threads, briefly
	STOP_ALL,  // hold every thread for one exact snapshot
	STOP_NONE, // never use ptrace
};

static inline const char *stop_policy_name(enum stop_policy policy)
{
	return policy == STOP_ALL ? "all" : policy == STOP_NONE ? "none" : "auto";
}

// Where the stacks of running threads come from.
enum sampler_choice {
	SAMPLER_AUTO, // perf events where the kernel allows them
	SAMPLER_PTRACE,
	SAMPLER_PERF,
};

struct sampler_options {
	enum stop_policy stop;
	enum sampler_choice choice;
	bool keeps_argv;
	bool children; // also take every descendant, now and later
	struct resolver_options resolving;
	struct symbol_options symbols; // must outlive the sampler
};
