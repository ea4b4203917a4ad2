// What each thread did when, in a fixed number of slots that widen as time passes.
#include "profile/cells.h"

static const double FIRST_SLOT_S = 0.02;

static void widen_slots(struct profile_summary *summary)
{
	summary->slot_s *= 2;
	vec_each (entry, &summary->timelines) {
		struct thread_timeline *line = *entry;
		for (size_t i = 0; i < TIMELINE_SLOTS; i++) {
			bool kept = i < TIMELINE_SLOTS / 2;
			for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
				line->seconds[i][activity] =
					kept ? line->seconds[2 * i][activity] +
							line->seconds[2 * i + 1][activity]
					     : 0;
			line->lock[i] = kept ? line->lock[2 * i + 1] ?: line->lock[2 * i] : NULL;
		}
	}
}

// A thread that has been renamed keeps its line, under its newest name.
static struct thread_timeline *line_for(struct profile *profile, struct account *account)
{
	struct profile_summary *summary = &profile->summary;
	for (const struct account *other = account->hh.prev;
	     other && other->key.source == account->key.source && !account->timeline;
	     other = other->hh.prev)
		if (other->key.tid == account->key.tid)
			account->timeline = other->timeline;
	if (!account->timeline) {
		account->timeline = arena_allocate(&profile->arena, sizeof(*account->timeline));
		vec_push(&summary->timelines, account->timeline);
	}
	account->timeline->name = account->key.name;
	account->timeline->process = account->process;
	account->timeline->pid = account->key.pid;
	account->timeline->tid = account->key.tid;
	return account->timeline;
}

void timeline_add(struct profile *profile, struct account *account, const struct actor *actor,
		  double at_s, double weight_s)
{
	struct profile_summary *summary = &profile->summary;
	if (!account->timeline && summary->timelines.count >= MAX_TIMELINES)
		return;
	struct thread_timeline *line = account->timeline ?: line_for(profile, account);
	double end = fmin(fmax(at_s - summary->timeline_start_s, 0), 1e12);
	if (summary->slot_s == 0)
		summary->slot_s = FIRST_SLOT_S;
	while (end >= summary->slot_s * TIMELINE_SLOTS)
		widen_slots(summary);

	enum actor_activity activity = actor_activity(actor);
	bool waits = activity == ACTIVITY_WAITING || activity == ACTIVITY_SPINNING;
	double start = fmax(end - weight_s, 0);
	for (size_t slot = (size_t)(start / summary->slot_s);
	     slot < TIMELINE_SLOTS && (double)slot * summary->slot_s < end; slot++) {
		double from = fmax(start, (double)slot * summary->slot_s);
		line->seconds[slot][activity] +=
			(float)(fmin(end, (double)(slot + 1) * summary->slot_s) - from);
		if (waits && !line->lock[slot])
			line->lock[slot] = profile_lock_name(profile, actor->waits_for);
	}
}
