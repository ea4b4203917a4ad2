#include "profile/trends.h"

#include <sys/param.h>

#include "profile/cells.h"

enum {
	EPOCHS = 3,
	MAX_EPOCH_CELLS = 8192, // a target that churns gets a shorter window, not more memory
	MAX_LOCKS = 8192,
	MAX_EXCERPTS = 200,
	EXCERPT_ACTORS = 16,
};
static const double EPOCH_S = 10, USUAL_WEIGHT_S = 0.05;
static const double SHARE_DECAY_S = 5, CPU_DECAY_S = 1.5, FORGET_LOCK_S = 30;
static const double FEWEST_CPU_S = 0.2; // CPU time comes in ticks

struct tracked_lock {
	UT_hash_handle hh;
	uint64_t key;
	double waited_s; // decayed
	double seen_s;
	const struct lock *lock; // in the tracker's latest snapshot; NULL while it has no waiter
	struct snapshot *excerpt;
	double excerpt_s;
	size_t excerpt_waiters;
};

struct tracked_actor {
	UT_hash_handle hh;
	uint64_t key;
	struct actor_trend trend;
	size_t sample;
	double cpu_s, used_s, elapsed_s; // the last two decayed
	double step_s[ACTIVITY_COUNT];
};

struct trend_tracker {
	struct snapshot *latest;
	size_t samples;
	double at_s, start_s, step; // step counts from start_s
	double wanting_s;	    // decayed
	double step_wanting_s, step_waiting_s;
	float contention[TREND_POINTS]; // newest last
	size_t point_count;
	struct tracked_lock *locks;
	size_t excerpts;
	struct tracked_actor *actors;
	struct profile *epochs[EPOCHS]; // newest first
	double epoch_s;
};

struct trend_tracker *trend_tracker_create(void)
{
	return allocate(1, sizeof(struct trend_tracker));
}

static void destroy_lock(struct tracked_lock *tracked)
{
	snapshot_release(tracked->excerpt);
	free(tracked);
}

static void forget(struct trend_tracker *tracker)
{
	snapshot_release(tracker->latest);
	hash_destroy(tracker->locks, destroy_lock);
	hash_destroy(tracker->actors, free);
	for (size_t i = 0; i < EPOCHS; i++)
		profile_destroy(tracker->epochs[i]);
	*tracker = (struct trend_tracker){0};
}

void trend_tracker_destroy(struct trend_tracker *tracker)
{
	if (tracker)
		forget(tracker);
	free(tracker);
}

static struct actor *copy_actor(struct snapshot *excerpt, const struct actor *actor)
{
	struct actor *copy = actor->thread ? &snapshot_add_thread(excerpt, actor->pid,
								  actor_tid(actor), actor->stack)
						      ->actor
					   : snapshot_add_actor(excerpt, actor->noun, actor->pid,
								actor->id, actor->stack);
	copy->name = arena_copy(&excerpt->arena, actor->name);
	copy->doing = arena_copy(&excerpt->arena, actor->doing);
	copy->state = actor->state;
	copy->spinning = actor->spinning;
	copy->parked_s = actor->parked_s;
	copy->watched_s = actor->watched_s;
	return copy;
}

// Keeping the whole snapshot would cost too much for each lock of a target with many threads.
static struct snapshot *make_excerpt(const struct lock *lock)
{
	struct snapshot *excerpt = snapshot_create();
	struct arena *arena = &excerpt->arena;
	struct lock *copy = snapshot_add_lock(excerpt, NULL);
	copy->key = lock->key;
	copy->state = lock->state;
	copy->pid = lock->pid;
	copy->address = lock->address;
	copy->name = arena_copy(arena, lock->name);
	copy->detail = arena_copy(arena, lock->detail);
	copy->kind =
		lock_kind_stored(arena_copy(arena, lock->kind->name), lock->kind->role,
				 lock->detail, arena_allocate(arena, sizeof(struct lock_kind)));
	copy->note = arena_copy(arena, lock->note);
	copy->has_namesake = lock->has_namesake;
	copy->more_holders = lock->more_holders || lock->holders.count > EXCERPT_ACTORS;
	for (size_t i = 0; i < MIN(lock->holders.count, EXCERPT_ACTORS); i++) {
		struct holder holder = lock->holders.at[i];
		holder.actor = holder.actor ? copy_actor(excerpt, holder.actor) : NULL;
		holder.reason = arena_copy(arena, holder.reason);
		holder.name = arena_copy(arena, holder.name);
		holder.last_stack = NULL;
		lock_add_holder(copy, holder);
	}
	for (size_t i = 0; i < MIN(lock->waiters.count, EXCERPT_ACTORS); i++)
		lock_add_waiter(copy, copy_actor(excerpt, lock->waiters.at[i].actor));
	return excerpt;
}

static bool shows_holder(const struct lock *lock)
{
	return lock->holders.count && lock->holders.at->current;
}

// For a lock that has just lost its last waiter.
static void remember(struct trend_tracker *tracker, struct tracked_lock *tracked)
{
	const struct snapshot *old = tracked->excerpt;
	if (!old && tracker->excerpts == MAX_EXCERPTS)
		return;
	// A slightly older burst that caught the holder says more than one that did not.
	if (old && shows_holder(old->locks.at[0]) && !shows_holder(tracked->lock) &&
	    tracked->seen_s - tracked->excerpt_s < SHARE_DECAY_S)
		return;
	tracker->excerpts += !old;
	snapshot_release(tracked->excerpt);
	tracked->excerpt = make_excerpt(tracked->lock);
	tracked->excerpt_s = tracked->seen_s;
	tracked->excerpt_waiters = tracked->lock->waiters.count;
}

static void add_locks(struct trend_tracker *tracker, const struct snapshot *snapshot, double at_s,
		      double weight_s, double decay)
{
	struct tracked_lock *tracked, *next;
	for (tracked = tracker->locks; tracked; tracked = tracked->hh.next)
		tracked->waited_s *= decay;
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		if (lock->kind->role != ROLE_LOCK || !lock->waiters.count)
			continue;
		HASH_FIND(hh, tracker->locks, &lock->key, sizeof(lock->key), tracked);
		if (!tracked && HASH_COUNT(tracker->locks) >= MAX_LOCKS)
			continue;
		tracked = tracked ?: hash_obtain(tracker->locks, lock->key);
		tracked->waited_s += weight_s * (double)lock->waiters.count;
		tracked->seen_s = at_s;
		tracked->lock = lock;
	}
	HASH_ITER (hh, tracker->locks, tracked, next) {
		const struct lock *lock = tracked->lock;
		if (lock && lock->index < snapshot->locks.count &&
		    snapshot->locks.at[lock->index] == lock)
			continue;
		if (lock)
			remember(tracker, tracked);
		tracked->lock = NULL;
		if (at_s - tracked->seen_s > (tracked->excerpt ? FORGET_LOCK_S : SHARE_DECAY_S)) {
			tracker->excerpts -= tracked->excerpt != NULL;
			HASH_DEL(tracker->locks, tracked); // NOLINT(clang-analyzer-unix.Malloc)
			destroy_lock(tracked);
		}
	}
}

// Moves a series on by some steps, which repeat its last element: a sample stands for its gap.
static void shift(void *series, size_t count, size_t size, size_t steps)
{
	char *bytes = series;
	steps = MIN(steps, count - 1);
	memmove(bytes, bytes + steps * size, (count - steps) * size);
	for (size_t i = count - steps; i < count; i++)
		memcpy(bytes + i * size, bytes + (i - 1) * size, size);
}

static void add_activity(struct tracked_actor *tracked, enum actor_activity activity,
			 double weight_s, size_t steps)
{
	uint8_t *now = &tracked->trend.strip[STRIP_SLOTS - 1];
	if (steps) {
		shift(tracked->trend.strip, STRIP_SLOTS, 1, steps);
		memset(tracked->step_s, 0, sizeof(tracked->step_s));
	}
	tracked->step_s[activity] += weight_s;
	if (*now == ACTIVITY_COUNT || tracked->step_s[activity] >= tracked->step_s[*now])
		*now = (uint8_t)activity;
}

static void add_actors(struct trend_tracker *tracker, const struct snapshot *snapshot,
		       double elapsed_s, double weight_s, size_t steps)
{
	double decay = exp(-elapsed_s / CPU_DECAY_S);
	vec_each (entry, &snapshot->actors) {
		const struct actor *actor = *entry;
		uint64_t key = actor_key(actor);
		struct tracked_actor *tracked = hash_obtain(tracker->actors, key);
		if (!tracked->sample) {
			tracked->trend.key = key;
			tracked->trend.cpu = tracked->cpu_s = NAN;
			memset(tracked->trend.strip, ACTIVITY_COUNT, STRIP_SLOTS);
		}
		enum actor_activity activity = actor_activity(actor);
		tracked->sample = tracker->samples;
		add_activity(tracked, activity, weight_s, steps);
		double cpu_s = actor->thread ? actor->thread->cpu_s : NAN;
		if (cpu_s >= tracked->cpu_s) {
			tracked->used_s = tracked->used_s * decay + cpu_s - tracked->cpu_s;
			tracked->elapsed_s = tracked->elapsed_s * decay + elapsed_s;
			if (tracked->elapsed_s >= FEWEST_CPU_S)
				tracked->trend.cpu = fmin(tracked->used_s / tracked->elapsed_s, 1);
		}
		tracked->cpu_s = cpu_s;

		bool waits = activity == ACTIVITY_WAITING || activity == ACTIVITY_SPINNING;
		double wanting_s = waits || activity == ACTIVITY_WORKING ? weight_s : 0;
		tracker->wanting_s += wanting_s;
		tracker->step_wanting_s += wanting_s;
		tracker->step_waiting_s += waits ? weight_s : 0;
	}
	hash_remove_if(tracker->actors, tracked, tracked->sample != tracker->samples, free);
}

static void add_to_epoch(struct trend_tracker *tracker, const struct snapshot *snapshot,
			 double at_s, double weight_s)
{
	struct profile **epochs = tracker->epochs;
	if (!epochs[0] || at_s - tracker->epoch_s >= EPOCH_S ||
	    HASH_COUNT(epochs[0]->cells) > MAX_EPOCH_CELLS + 2 * snapshot->actors.count) {
		profile_destroy(epochs[EPOCHS - 1]);
		for (size_t i = EPOCHS - 1; i > 0; i--)
			epochs[i] = epochs[i - 1];
		epochs[0] = profile_create(&(struct profile_options){0});
		tracker->epoch_s = at_s;
	}
	// All at time 0, so that each cell needs one batch.
	profile_add(epochs[0], snapshot, 0, weight_s);
}

void trends_add(struct trend_tracker *tracker, const struct snapshot *snapshot, double at_s,
		double weight_s)
{
	if (!isfinite(at_s))
		at_s = tracker->at_s;
	if (!(weight_s > 0 && isfinite(weight_s)))
		weight_s = USUAL_WEIGHT_S;
	if (at_s < tracker->at_s)
		forget(tracker);
	if (tracker->samples++ == 0) {
		tracker->start_s = tracker->at_s = at_s;
		tracker->point_count = 1;
	}
	double elapsed_s = at_s - tracker->at_s, decay = exp(-elapsed_s / SHARE_DECAY_S);
	double step = floor((at_s - tracker->start_s) / TREND_STEP_S);
	size_t steps = (size_t)fmin(step - tracker->step, TREND_POINTS);
	if (steps) {
		shift(tracker->contention, TREND_POINTS, sizeof(float), steps);
		tracker->point_count = MIN(tracker->point_count + steps, TREND_POINTS);
		tracker->step_wanting_s = tracker->step_waiting_s = 0;
	}
	tracker->step = step;
	tracker->at_s = at_s;
	tracker->wanting_s *= decay;

	add_actors(tracker, snapshot, elapsed_s, weight_s, steps);
	tracker->contention[TREND_POINTS - 1] =
		tracker->step_waiting_s > 0
			? (float)(tracker->step_waiting_s / tracker->step_wanting_s)
			: 0;
	add_locks(tracker, snapshot, at_s, weight_s, decay);
	add_to_epoch(tracker, snapshot, at_s, weight_s);

	struct snapshot *previous = tracker->latest;
	tracker->latest = snapshot_retain((struct snapshot *)snapshot); // only its count changes
	snapshot_release(previous);
}

// Both kinds of trend start with their key.
static int compare_keys(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct trends *trends_take(const struct trend_tracker *tracker)
{
	struct trends *trends = allocate(1, sizeof(*trends));
	atomic_init(&trends->references, 1);
	trends->point_count = tracker->point_count;
	memcpy(trends->contention, tracker->contention + TREND_POINTS - tracker->point_count,
	       tracker->point_count * sizeof(float));

	for (const struct tracked_lock *lock = tracker->locks; lock; lock = lock->hh.next)
		vec_push(&trends->locks,
			 (struct lock_trend){
				 .key = lock->key,
				 .share = lock->waited_s > 0
						  ? fmin(lock->waited_s / tracker->wanting_s, 1)
						  : 0,
				 .quiet_s = tracker->at_s - lock->seen_s,
				 .last = lock->lock ? NULL : snapshot_retain(lock->excerpt),
				 .last_waiters = lock->excerpt_waiters,
			 });
	vec_sort(&trends->locks, compare_keys);
	for (const struct tracked_actor *one = tracker->actors; one; one = one->hh.next)
		vec_push(&trends->actors, one->trend);
	vec_sort(&trends->actors, compare_keys);

	trends->profile = profile_create(&(struct profile_options){0});
	for (size_t i = 0; i < EPOCHS && tracker->epochs[i]; i++)
		profile_merge_totals(trends->profile, tracker->epochs[i]);
	return trends;
}

struct trends *trends_of(const struct snapshot *snapshot)
{
	struct trend_tracker tracker = {0};
	trends_add(&tracker, snapshot, 0, 0);
	struct trends *trends = trends_take(&tracker);
	forget(&tracker);
	return trends;
}

struct trends *trends_retain(struct trends *trends)
{
	if (trends)
		atomic_fetch_add_explicit(&trends->references, 1, memory_order_relaxed);
	return trends;
}

void trends_release(struct trends *trends)
{
	if (!trends || atomic_fetch_sub(&trends->references, 1) != 1)
		return;
	vec_each (lock, &trends->locks)
		snapshot_release(lock->last);
	vec_free(&trends->locks);
	vec_free(&trends->actors);
	profile_destroy(trends->profile);
	free(trends);
}

const struct lock_trend *trends_lock(const struct trends *trends, uint64_t key)
{
	if (!trends || !trends->locks.count)
		return NULL;
	return bsearch(&key, trends->locks.at, trends->locks.count, sizeof(*trends->locks.at),
		       compare_keys);
}

const struct actor_trend *trends_actor(const struct trends *trends, uint64_t key)
{
	if (!trends || !trends->actors.count)
		return NULL;
	return bsearch(&key, trends->actors.at, trends->actors.count, sizeof(*trends->actors.at),
		       compare_keys);
}
