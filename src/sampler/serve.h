// Sends each of the resolver's needs to the source that can meet it.
#pragma once

#include "capture/stopper.h"
#include "sampler/processes.h"

struct error *serve_instant(struct sampler *sampler, double when); // begins a pass
struct error *serve_thread_needs(struct sampler *sampler);
// Holds every thread, or else those that the last snapshot's proofs rest on.
struct error *serve_hold(struct sampler *sampler, bool everyone, struct stopper **ret);
bool serve_polls(struct sampler *sampler); // whether some lock stood still
