// One snapshot from a core file: a single moment, at which nothing more can be asked.
#pragma once

#include "sampler/options.h"
#include "target/core.h"

// Of the options, only those that choose locks and symbols apply.
struct error *sample_core(const struct core_paths *paths, const struct sampler_options *options,
			  struct snapshot **ret);

// Its second step, for a process whose target is the core.
struct snapshot *core_resolve(struct resolver_process *process);
