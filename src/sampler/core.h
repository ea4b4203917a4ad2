// One picture from a core file, in which every thread is frozen with all its registers.
#pragma once

#include "sampler/sampler.h"
#include "target/core.h"

// Of the options, only those that choose locks and symbols apply.
struct error *sample_core(const struct core_paths *paths, const struct sampler_options *options,
			  struct snapshot **ret);

// Its two steps. The sampler takes the core, as its only process; that must have no tasks yet.
struct observed;
struct sampler *core_sampler_create(struct core_target *core,
				    const struct sampler_options *options);
struct snapshot *core_look(struct sampler *sampler, struct observed *process);

// For the rest of this folder: what stands in for the questions that a live look asks the kernel.
struct lock_entry;
struct task;

// Finds the thread that an id in a lock means. False when we cannot tell.
bool core_identify(struct lock_entry *entry, pid_t inner_tid, struct holder *holder);
// Whether the core has left out the memory of a lock that could not be read.
bool core_omits(const struct lock_entry *entry);
// Whether every thread that could touch the lock is in the core, and asleep.
bool core_is_at_rest(const struct lock_entry *entry);
// Whether a thread in a polling wait would stay in it for as long as the lock stays as it is.
bool core_keeps_polling(const struct task *task);
