// A language runtime inside the target. A new one is a folder here and one row in runtimes.def.
#pragma once

#include "locks/family.h"

struct runtime {
	const char *name;    // "Python"
	const char *modules; // that may hold it, besides the program, as name_matches() takes them
	bool (*detect)(struct process_state *process, const struct module *module);
	// Its code can take a lock on one thread and release it on another, so the owner that a
	// lock records means nothing by itself.
	bool moves_between_threads;

	// The rest may be NULL. A state lasts while the module stays loaded; the pointer to the
	// module does not. The runtime may not have started yet, so open does not fail.
	void *(*open)(struct process_state *process, const struct module *module);
	void (*close)(void *state);
	// A clause that says why its own waits cannot be read, or NULL if they can.
	const char *(*why_unread)(void *state);
	// Adds what could hide a hang even so.
	void (*list_unseen)(void *state, struct snapshot *snapshot);
	// Those that it catches only to end the program, as SIGNAL_BIT gives them.
	uint64_t (*fatal_signals)(void *state);

	// These three are for one that generates code, and are called for each new sample.
	// Before it is unwound:
	void (*meet_sample)(void *state, const struct sample *sample);
	// Carries the trace on through that code, and marks the frames there by_runtime.
	void (*extend_trace)(void *state, const struct sample *sample, struct trace *trace);
	// In place of read_thread, where there is no stack.
	void (*name_thread)(void *state, const struct task *task, struct guest *ret);

	// Called once for each new sample, before its wait is recognised.
	void (*read_thread)(void *state, const struct task *task, struct guest *ret);
	// Turns a libc wait that the runtime's code in that frame called into one of the runtime's
	// own, and returns whether it did.
	bool (*explain_wait)(const struct site *site, unsigned frame, struct wait *wait);
	// Whether its code in that frame is in one of those waits, though awake just now.
	bool (*recognise_awake)(const struct site *site, unsigned frame, struct wait *ret);
	// Whether a thread that only sleeps is between two tries for something, of any family.
	bool (*explain_nap)(const struct site *site, struct wait *ret);
	// Called in each pass, since what a sleeper waits for may move or change.
	void (*revisit_wait)(const struct task *task, struct wait *wait);
	lock_reader *list_holders; // of such a wait, or of a coroutine's

	const struct scheduler *scheduler; // of its coroutines
};

// What the runtime's open gave for that process, or NULL if it is not there.
static inline void *runtime_state(const struct process_state *process,
				  const struct runtime *runtime)
{
	vec_each (found, &process->runtimes)
		if (found->runtime == runtime)
			return found->state;
	return NULL;
}
