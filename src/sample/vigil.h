// Looks for hours at little cost: seldom, and without stops until something seems stuck.
#pragma once

#include "sample/pace.h"
#include "sample/sampler.h"
#include "target/proc.h"

struct past_look {
	struct snapshot *snapshot;
	double at; // on clock_now()'s scale
};

struct vigil {
	struct sampler *sampler; // the caller's
	enum stop_policy stop;	 // the most that is allowed
	double shortest_period_s, probe_period_s;

	struct pace pace;	    // the next look is at pace.due
	VEC(struct past_look) past; // the last minute or less, oldest first
	bool thorough;		    // the latest look made every stop that is allowed

	double cpu_s, look_cost_s;
	bool suspicious;
	double probe_at;
	pid_list restless; // seen running or napping at every look since the last probe
};

// stuck_s is the shortest stall that must be noticed.
void vigil_init(struct vigil *vigil, struct sampler *sampler, enum stop_policy stop,
		double stuck_s);
void vigil_deinit(struct vigil *vigil);

// Adds a look to the past, which owns the snapshot. Errors are those of sampler_look().
struct error *vigil_look(struct vigil *vigil, bool thorough, const struct snapshot **ret);
