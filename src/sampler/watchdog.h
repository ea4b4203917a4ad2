// Samples for hours at little cost: seldom, and without stops until something seems stuck.
#pragma once

#include "os/proc.h"
#include "sampler/pace.h"
#include "sampler/sampler.h"

struct past_snapshot {
	struct snapshot *snapshot;
	double at; // on clock_now()'s scale
};

struct watchdog {
	struct sampler *sampler; // the caller's
	enum stop_policy stop;	 // the most that is allowed
	double shortest_period_s, probe_period_s;

	struct pace pace;		// the next snapshot is at pace.due
	VEC(struct past_snapshot) past; // the last minute or less, oldest first
	bool thorough;			// the latest snapshot made every stop that is allowed

	double cpu_s, snapshot_cost_s;
	bool suspicious;
	double probe_at;
	pid_list restless; // seen running or napping at every snapshot since the last probe
};

// stuck_s is the shortest stall that must be noticed.
void watchdog_init(struct watchdog *watchdog, struct sampler *sampler, enum stop_policy stop,
		   double stuck_s);
void watchdog_drop_latest(struct watchdog *watchdog); // of two or more snapshots
void watchdog_deinit(struct watchdog *watchdog);

// Adds a snapshot to the past, which owns the snapshot. Errors are those of sampler_snapshot().
struct error *watchdog_snapshot(struct watchdog *watchdog, bool thorough,
				const struct snapshot **ret);
