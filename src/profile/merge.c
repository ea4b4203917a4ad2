// Adding one profile's cells to another's.
#include "profile/cells.h"

static const struct account *same_account(struct profile *profile, const struct account *other)
{
	struct account_key key = other->key;
	key.name = profile_name(profile, key.name);
	struct account *account = hash_obtain(profile->accounts, key);
	account->process = account->process ?: profile_name(profile, other->process);
	return account;
}

static void merge_cell(struct profile *profile, const struct cell *other)
{
	struct cell_key key = other->key;
	key.account = key.account ? same_account(profile, key.account) : NULL;
	struct cell *cell = profile_cell(profile, key);
	if (!cell->batches.count) {
		cell->batches.at = allocate(1, sizeof(*cell->batches.at));
		cell->batches.count = cell->batches.capacity = 1;
	}
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		cell->batches.at->seconds[metric] = cell->seconds[metric] += other->seconds[metric];
		cell->metric_samples[metric] += other->metric_samples[metric];
	}
	cell->samples += other->samples;
	cell->waits += other->waits;
	cell->unheld_s += other->unheld_s;
}

void profile_merge_totals(struct profile *profile, const struct profile *other)
{
	for (const struct cell *cell = other->cells; cell; cell = cell->hh.next)
		merge_cell(profile, cell);
	struct profile_summary *summary = &profile->summary;
	summary->duration_s += other->summary.duration_s;
	summary->samples += other->summary.samples;
	summary->idle_s += other->summary.idle_s;
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		summary->total_s[metric] += other->summary.total_s[metric];
}
