// The processes that a sampler has open, across their exits and execs.
#pragma once

#include "capture/threads.h"
#include "sampler/options.h"

// Joins a process's sources to its resolver.
struct attachment {
	struct resolver_process resolved; // first: the resolver's list is the only one
	struct live_process sources;
	bool descendant;     // taken in by --children
	double needed_until; // how long a followed one stays, though it explains nothing
	double opened_at, tracer_checked_at;
};

// A process that we leave alone for a while.
struct passed_over {
	pid_t pid;
	double until;
	bool dull;     // only because it explained nothing; a wait for a lock overrides that
	char *warning; // why it could not be opened
};

struct sampler {
	struct sampler_options options;
	struct capture capture;
	struct resolver resolver;
	struct host host;
	const char *host_name;
	struct error *last_loss; // why the last process to go has gone

	VEC(struct passed_over) passed_over;
	double tree_expires, sweep_after;
	double work_before_pass; // what a pass cost sets how soon a dull process is tried again
	bool tree_cut, follow_cut, cycle_in_doubt;
};

static inline struct attachment *attachment_of(const struct resolver_process *process)
{
	return (struct attachment *)process;
}

static inline enum live_status process_status(const struct resolver_process *process)
{
	return live_target_check(attachment_of(process)->sources.live);
}

// The caller adds it to the resolver's list. With patient, an exec is waited out.
struct error *process_open(struct sampler *sampler, pid_t id, bool patient,
			   struct resolver_process **ret);
void process_close(struct resolver_process *process);
void process_apply_policy(const struct sampler *sampler, struct resolver_process *process);
// Samples each of its threads that this pass has not, stopping none.
void process_sample(struct sampler *sampler, struct resolver_process *process);

// Drops those that have exited, and opens anew those that have exec'd. Fails if none is left.
struct error *processes_renew(struct sampler *sampler);
