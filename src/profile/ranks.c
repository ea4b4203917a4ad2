// Idleness among MPI ranks that were recorded apart, whose samples meet only by the time of day.
#include "profile/cells.h"

static const double SLOT_S = 0.005;
enum { MAX_SLOTS_OF_SAMPLE = 8, MAX_SHARES = 8 << 20 };

void ranks_add(struct profile *profile, const struct sample *sample, struct cell *working)
{
	double time = sample->snapshot->time;
	if (!(time > 0 && time < 1e12))
		return;
	if (profile->rank_shares.count + HASH_COUNT(profile->rank_slots) >= MAX_SHARES) {
		profile_warn(profile,
			     "the ranks have too many samples, so later time in MPI is not "
			     "charged as idleness; report a part with --from and --to");
		return;
	}
	// The sample tells as much of the time just after it as of the time before.
	double span = fmin(sample->weight_s, MAX_SLOTS_OF_SAMPLE * SLOT_S);
	double start = (time - span / 2) / SLOT_S, end = start + span / SLOT_S;
	for (int64_t at = (int64_t)start; (double)at < end; at++) {
		double part = fmin(end, (double)(at + 1)) - fmax(start, (double)at);
		struct rank_slot *slot = hash_obtain(profile->rank_slots, at);
		*(working ? &slot->working : &slot->waiting) += part;
		if (working && part > 0)
			vec_push(&profile->rank_shares,
				 (struct rank_share){slot, working, sample->at_s,
						     sample->weight_s * part / (end - start),
						     profile->summary.samples});
	}
}

void profile_finish(struct profile *profile)
{
	vec_each (share, &profile->rank_shares) {
		if (!(share->slot->waiting > 0))
			continue;
		struct cell *cell = share->cell;
		cell_add(profile, cell, profile_batch(profile, share->at_s), METRIC_IDLENESS,
			 share->seconds * share->slot->waiting / share->slot->working);
		cell->metric_samples[METRIC_IDLENESS] +=
			cell->last_sample[METRIC_IDLENESS] != share->sample &&
			cell->metric_samples[METRIC_IDLENESS] < cell->metric_samples[METRIC_WORK];
		cell->last_sample[METRIC_IDLENESS] = share->sample;
	}
	vec_free(&profile->rank_shares);
	hash_destroy(profile->rank_slots, free);
}
