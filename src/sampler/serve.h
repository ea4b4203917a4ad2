// Sends each of the resolver's needs to the source that can meet it.
#pragma once

#include "capture/stopper.h"
#include "sampler/processes.h"

struct error *serve_instant(struct sampler *sampler, double when); // begins a pass
struct error *serve_thread_needs(struct sampler *sampler);
// Holds every thread, or else those that the last snapshot's proofs rest on. *when is as in struct
// hold_plan.
struct error *serve_hold(struct sampler *sampler, double *when, struct stopper **ret);
bool serve_polls(struct sampler *sampler); // whether some lock stood still
