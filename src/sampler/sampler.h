// Turns live processes into snapshots. One thread at a time may use a sampler.
#pragma once

#include "base/error.h"
#include "sampler/options.h"

struct sampler *sampler_create(const struct sampler_options *options);
void sampler_destroy(struct sampler *sampler); // accepts NULL
// Closes all that it has open or mapped of its targets, and leaves most memory to the exit.
// Nothing more may be done with it.
void sampler_detach(struct sampler *sampler);

// Holds from the next snapshot on.
void sampler_set_stop(struct sampler *sampler, enum stop_policy stop);

// For a long run: finds out now whether perf events are allowed, not at the first running thread.
void sampler_prepare(struct sampler *sampler);

// Adds the process that id, a PID or a TID, belongs to.
struct error *sampler_attach(struct sampler *sampler, pid_t id);

// After attaching: fails if one of the options' locks is in none of the processes.
struct error *sampler_check_locks(struct sampler *sampler);
// Why no snapshot so far has found that one of them; NULL if one has, or there has been none.
const char *sampler_why_never_found(const struct sampler *sampler, size_t lock);

// False once every process has exited. Much cheaper than a snapshot.
bool sampler_has_target(struct sampler *sampler);

// Takes a snapshot, findings included. The error's code is ESRCH once every process has exited.
struct error *sampler_snapshot(struct sampler *sampler, struct snapshot **ret);

// One that is fair to brief waits, for a profile. Sleeps until *when, with signals held back, so
// that should be near; then sets it to the instant that the snapshot shows.
struct error *sampler_snapshot_at(struct sampler *sampler, double *when, struct snapshot **ret);

// If anyone waits for a lock, goes on sampling for the settle time. Returns the last snapshot.
struct error *sampler_settle(struct sampler *sampler, struct snapshot **ret);
