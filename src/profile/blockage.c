#include "profile/blockage.h"

// The mean age of their waits, when sampled, from which threads have nothing to do. The first is
// for threads that poll or hardly work, and the last for those that await a result.
static const double UNHURRIED_S = 0.025, RESTING_S = 0.25, RESULT_S = 0.9 * MAX_COUNTED_AGE_S;
// Threads that queue behind each other keep one of them at work for most of the time.
static const double HARDLY_WORKING = 0.2;

// The threads that were blocked with one stack.
struct place {
	UT_hash_handle hh;
	const struct stack *key;
	double blocked_s, age_sum, timed_s, busy_s;
};

struct blockages {
	struct place *places;
	double duration_s;
};

struct blockages *blockages_find(const struct profile *profile)
{
	struct blockages *blockages = allocate(1, sizeof(*blockages));
	blockages->duration_s = profile->summary.duration_s;
	struct arena scratch = {0};
	struct keyed *counted = NULL;
	for (const struct cell *cell = profile->cells; cell; cell = cell->hh.next) {
		if (!cell->metric_samples[METRIC_BLOCKED])
			continue;
		const struct stack *stack = cell->key.stack;
		struct place *place = hash_obtain(blockages->places, stack);
		place->blocked_s += cell_seconds(cell, METRIC_BLOCKED);
		place->age_sum += cell->age_sum;
		place->timed_s += cell->timed_s;
		const void *pair[] = {stack, cell->key.account};
		if (keyed_obtain(&counted, &scratch, (const void *)pair, sizeof(pair))->is_new)
			place->busy_s += cell->key.account->busy_s;
	}
	HASH_CLEAR(hh, counted);
	arena_deinit(&scratch);
	return blockages;
}

static bool is_resting(const struct place *place, enum event_sort sort, double duration_s)
{
	// A wait that lasts from the start of a recording to its end is half that old on average.
	double age_s = place->age_sum / place->blocked_s;
	if (sort == EVENT_RESULT)
		return age_s >= fmin(RESULT_S, 0.3 * duration_s);
	return age_s >= fmin(RESTING_S, 0.2 * duration_s) ||
	       (place->busy_s < HARDLY_WORKING * duration_s &&
		(age_s >= UNHURRIED_S || place->timed_s > place->blocked_s / 2));
}

enum blockage blockage_of(const struct blockages *blockages, const struct cell *cell)
{
	const struct place *place;
	HASH_FIND_PTR(blockages->places, &cell->key.stack, place);
	if (!place || !cell->metric_samples[METRIC_BLOCKED])
		return NOT_BLOCKED;
	enum event_sort sort = cell->key.event;
	switch (sort) {
	case EVENT_UNKNOWN:
		return BLOCKED_UNCLASSIFIED;
	case EVENT_TEAM:
		return BLOCKED_HELD_UP;
	case EVENT_POOL:
		return BLOCKED_IDLE;
	default:
		return is_resting(place, sort, blockages->duration_s) ? BLOCKED_IDLE
								      : BLOCKED_HELD_UP;
	}
}

void blockages_destroy(struct blockages *blockages)
{
	if (blockages)
		hash_destroy(blockages->places, free);
	free(blockages);
}
