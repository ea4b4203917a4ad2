#include "profile/tracks.h"

#include "profile/cells.h"

struct moment {
	struct tracks *tracks;
	struct profile *profile;
	const struct snapshot *snapshot;
	double start_s, from_s, to_s;
};

static struct track *track_of(const struct moment *moment, const struct actor *actor)
{
	struct profile *profile = moment->profile;
	struct track_key key = {profile->summary.sources, (uint64_t)actor->pid, actor_key(actor)};
	struct track *track = hash_obtain(moment->tracks->all, key);
	if (!track->last_slice) {
		const struct process *process = snapshot_process(moment->snapshot, actor->pid);
		track->process = profile_name(profile, process ? process->name : NULL);
		track->host = profile_name(profile, moment->snapshot->host);
		track->tid = actor_tid(actor);
		track->start_s = moment->start_s;
		track->number = HASH_COUNT(moment->tracks->all) - 1;
	}
	return track;
}

static const char *held_lock(struct profile *profile, const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if (is_in_section(actor, *lock) && profile_wants_lock(profile, *lock))
			return profile_lock_name(profile, *lock);
	return NULL;
}

// A thread that runs has another stack in every sample.
static bool is_same_place(const struct stack *one, const struct stack *other, bool is_asleep)
{
	if (stack_equal(one, other))
		return true;
	const struct frame *a = stack_own_frame(one), *b = stack_own_frame(other);
	return !is_asleep && a && b && strcmp(frame_function(a).text, frame_function(b).text) == 0;
}

static bool goes_on(const struct slice *last, const struct slice *next)
{
	return last->activity == next->activity && last->lock_key == next->lock_key &&
	       last->held == next->held &&
	       is_same_place(last->stack, next->stack, next->activity == ACTIVITY_WAITING);
}

static struct track *draw(const struct moment *moment, const struct actor *actor)
{
	struct profile *profile = moment->profile;
	struct tracks *tracks = moment->tracks;
	struct track *track = track_of(moment, actor);
	size_t sample = profile->summary.samples;
	if (track->last_sample == sample)
		return track;
	const struct lock *lock = actor->waits_for;
	struct slice slice = {.track = track,
			      .from_s = moment->from_s,
			      .to_s = moment->to_s,
			      .activity = actor_activity(actor),
			      .lock_key = lock ? lock->key ?: lock->address : 0,
			      .held = held_lock(profile, actor),
			      .stack = actor->stack,
			      .samples = 1};
	struct slice *last = track->last_slice && track->last_sample + 1 == sample
				     ? &tracks->slices.at[track->last_slice - 1]
				     : NULL;
	track->last_sample = sample;
	if (last && goes_on(last, &slice)) {
		last->to_s = moment->to_s;
		last->samples++;
		return track;
	}
	slice.from_s = last ? last->to_s : slice.from_s; // to the last bit, so that none overlap
	slice.lock = lock ? profile_lock_name(profile, lock) : NULL;
	slice.kind = lock ? profile_name(profile, lock->kind->name) : NULL;
	slice.stack = profile_stack(profile, actor->stack);
	vec_push(&tracks->slices, slice);
	track->name = profile_name(profile, actor->thread ? actor->name : actor_label(actor).text);
	track->last_slice = tracks->slices.count;
	track->arrows_to = 0;
	return track;
}

// Holders are drawn whatever the filters, or an arrow would end nowhere.
static void point_at_holders(const struct moment *moment, struct track *waiter,
			     const struct lock *lock)
{
	enum { MOST = 8 }; // of many readers
	struct arrow arrows[MOST];
	size_t count = 0;
	uint64_t hash = 0;
	vec_each (holder, &lock->holders) {
		if (!holder->actor || count == MOST)
			continue;
		const struct track *track = draw(moment, holder->actor);
		hash = hash_mix(hash, track->number + 1);
		if (track != waiter)
			arrows[count++] = (struct arrow){
				waiter, track, (moment->from_s + moment->to_s) / 2,
				moment->tracks->slices.at[waiter->last_slice - 1].lock,
				holder->evidence == EVIDENCE_INFERRED};
	}
	for (size_t i = 0; i < count && hash != waiter->arrows_to; i++)
		vec_push(&moment->tracks->arrows, arrows[i]);
	waiter->arrows_to = hash;
}

static bool is_drawn(const struct moment *moment, const struct actor *actor)
{
	struct profile *profile = moment->profile;
	// There may be thousands of idle coroutines, and the work of the others is their threads'.
	if (!actor->thread && actor_activity(actor) != ACTIVITY_WAITING)
		return false;
	return !snapshot_followed(moment->snapshot, actor->pid) &&
	       profile_account(profile, moment->snapshot, actor)->is_wanted &&
	       (profile_wants_lock(profile, actor->waits_for) || held_lock(profile, actor));
}

bool tracks_add(struct tracks *tracks, struct profile *profile, const struct snapshot *snapshot,
		double start_s, double at_s, double weight_s)
{
	if (tracks->last_sample == profile->summary.samples)
		return true; // outside the time range
	tracks->last_sample = profile->summary.samples;
	const struct profile_options *options = &profile->options;
	struct moment moment = {tracks,
				profile,
				snapshot,
				start_s,
				fmax(at_s - weight_s, options->from_s),
				options->to_s > 0 ? fmin(at_s, options->to_s) : at_s};
	vec_each (actor, &snapshot->actors) {
		if (!is_drawn(&moment, *actor))
			continue;
		struct track *track = draw(&moment, *actor);
		if ((*actor)->waits_for && profile_wants_lock(profile, (*actor)->waits_for))
			point_at_holders(&moment, track, (*actor)->waits_for);
	}
	while (tracks->marks.count < profile->summary.findings.count) {
		const struct seen_finding *finding =
			&profile->summary.findings.at[tracks->marks.count];
		vec_push(&tracks->marks,
			 (struct track_mark){start_s, moment.to_s, finding->kind->name,
					     finding->summary});
	}
	return tracks->slices.count + tracks->arrows.count + tracks->marks.count <=
	       MAX_TRACK_EVENTS;
}

void tracks_deinit(struct tracks *tracks)
{
	hash_destroy(tracks->all, free);
	vec_free(&tracks->slices);
	vec_free(&tracks->arrows);
	vec_free(&tracks->marks);
}
