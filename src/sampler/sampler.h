// Turns live processes into snapshots. One thread at a time may use a sampler.
#pragma once

#include "base/error.h"
#include "model/snapshot.h"
#include "symbols/symbols.h"

enum stop_policy {
	STOP_AUTO, // stop running threads, briefly
	STOP_ALL,  // freeze every thread for one exact picture
	STOP_NONE, // never use ptrace
};

const char *stop_policy_name(enum stop_policy policy); // "auto"

struct sampler_options {
	enum stop_policy stop;
	bool children; // also take every descendant, now and later
	// How long a wait must be seen to make no progress before it is a finding that one look
	// cannot prove, such as a stall.
	double settle_s;
	bool all_locks;	   // search memory for held locks
	bool rescan;	   // and do so again every few seconds
	bool recent_locks; // go on reading a few that were lately contended, to see them held
	const char *const *locks; // names or addresses to follow; must outlive the sampler
	size_t lock_count;
	struct symbol_options symbols; // must outlive the sampler
};

struct sampler *sampler_create(const struct sampler_options *options);
void sampler_destroy(struct sampler *sampler); // accepts NULL

// Holds from the next look on.
void sampler_set_stop(struct sampler *sampler, enum stop_policy stop);

// Adds the process that id, a PID or a TID, belongs to.
struct error *sampler_attach(struct sampler *sampler, pid_t id);

// After attaching: fails if one of options.locks is in none of the processes.
struct error *sampler_check_locks(struct sampler *sampler);
// Why no look so far has found options.locks[lock]; NULL if one has, or there has been none.
const char *sampler_why_never_found(const struct sampler *sampler, size_t lock);

// False once every process has exited. Much cheaper than a look.
bool sampler_has_target(struct sampler *sampler);

// Takes one look, findings included. The error's code is ESRCH once every process has exited.
struct error *sampler_snapshot(struct sampler *sampler, struct snapshot **ret);

// A look that is fair to brief waits, for a profile. Sleeps until *when, with signals held back,
// so that should be near; then sets it to the instant that the snapshot shows.
struct error *sampler_snapshot_at(struct sampler *sampler, double *when, struct snapshot **ret);

// Looks, and if anyone waits for a lock goes on looking for settle_s. Returns the last look.
struct error *sampler_settle(struct sampler *sampler, struct snapshot **ret);
