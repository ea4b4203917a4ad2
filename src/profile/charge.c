// What one sample adds to each metric.
#include <stdio.h>

#include "profile/cells.h"

enum { MAX_NOTES = 100 };

struct sample {
	struct profile *profile;
	const struct snapshot *snapshot;
	double at_s, weight_s;
	unsigned batch;
};

static void charge(const struct sample *sample, struct cell *cell, enum metric metric,
		   double seconds)
{
	struct profile_summary *summary = &sample->profile->summary;
	if (!cell->batches.count || vec_last(&cell->batches)->index != sample->batch)
		vec_push(&cell->batches, (struct batch){.index = sample->batch});
	vec_last(&cell->batches)->seconds[metric] += seconds;
	summary->total_s[metric] += seconds;
	cell->metric_samples[metric] += cell->last_sample[metric] != summary->samples;
	cell->samples += cell->last_sample[METRIC_COUNT] != summary->samples;
	cell->last_sample[metric] = cell->last_sample[METRIC_COUNT] = summary->samples;
}

static struct cell *cell_for(struct profile *profile, const struct account *account,
			     const struct lock *lock, struct stack *stack)
{
	return profile_cell(profile,
			    (struct cell_key){account,
					      lock ? lock->name ?: lock_label(lock).text : NULL,
					      lock ? lock->kind->name : NULL, stack});
}

static bool stays_with(const struct profile *profile, const struct account *account,
		       const struct lock *lock)
{
	return account->cell && account->sample + 1 == profile->summary.samples &&
	       account->lock_key == (lock ? lock->key ?: lock->address : 0) &&
	       !lock == !account->cell->key.lock;
}

// The cell for what the thread is doing now.
static struct cell *own_cell(struct profile *profile, struct account *account,
			     const struct actor *actor, const struct lock *lock)
{
	if (!stays_with(profile, account, lock) ||
	    !stack_equal(account->cell->key.stack, actor->stack))
		account->cell = cell_for(profile, account, lock, actor->stack);
	account->lock_key = lock ? lock->key ?: lock->address : 0;
	account->sample = profile->summary.samples;
	account->activity = actor_activity(actor);
	return account->cell;
}

static void charge_wait(const struct sample *sample, struct account *account,
			const struct actor *actor)
{
	// Within one wait a spinner moves about, and may fall asleep.
	bool goes_on = stays_with(sample->profile, account, actor->waits_for) &&
		       account->activity != ACTIVITY_WORKING &&
		       (actor->spinning || account->activity == ACTIVITY_SPINNING ||
			stack_equal(account->cell->key.stack, actor->stack));
	struct cell *cell = own_cell(sample->profile, account, actor, actor->waits_for);
	cell->waits += !goes_on;
	charge(sample, cell, METRIC_WAIT, sample->weight_s);
	if (actor->spinning)
		charge(sample, cell, METRIC_SPIN, sample->weight_s);
}

static const struct lock *lock_held_by(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if (is_in_section(actor, *lock))
			return *lock;
	return NULL;
}

static void charge_work(const struct sample *sample, struct account *account,
			const struct actor *actor, double idle_share)
{
	const struct lock *held = lock_held_by(actor);
	if (!profile_wants_lock(sample->profile, held))
		return;
	struct cell *cell = own_cell(sample->profile, account, actor, held);
	charge(sample, cell, METRIC_WORK, sample->weight_s);
	if (idle_share > 0)
		charge(sample, cell, METRIC_IDLENESS, sample->weight_s * idle_share);
}

// A coroutine's work is its thread's, and one that is idle keeps no thread so.
static enum actor_activity counted_activity(const struct actor *actor)
{
	enum actor_activity activity = actor_activity(actor);
	return actor->thread || activity == ACTIVITY_WAITING ? activity : ACTIVITY_BLOCKED;
}

// The idle threads of a process wait for the working threads of that process.
static void charge_process(const struct sample *sample, struct actor *const *actors, size_t count)
{
	struct profile *profile = sample->profile;
	size_t idle = 0, working = 0;
	for (size_t i = 0; i < count; i++) {
		idle += counted_activity(actors[i]) == ACTIVITY_IDLE;
		working += counted_activity(actors[i]) == ACTIVITY_WORKING;
	}
	profile->summary.idle_s += (double)idle * sample->weight_s;
	for (size_t i = 0; i < count; i++) {
		const struct actor *actor = actors[i];
		struct account *account = profile_account(profile, sample->snapshot, actor);
		enum actor_activity activity = counted_activity(actor);
		bool waits = activity == ACTIVITY_WAITING || activity == ACTIVITY_SPINNING;
		if (waits && actor->holds.count)
			orders_add(profile, actor);
		if (!account->is_wanted)
			continue;
		if (profile->options.timeline && actor->thread)
			timeline_add(profile, account, actor, sample->at_s, sample->weight_s);
		if (waits && profile_wants_lock(profile, actor->waits_for))
			charge_wait(sample, account, actor);
		else if (activity == ACTIVITY_WORKING)
			charge_work(sample, account, actor, (double)idle / (double)working);
	}
}

static bool is_unheld(const struct lock *lock)
{
	return !lock->holders.count && (lock->state == LOCK_FREE || lock->changing_hands);
}

static void charge_blame(const struct sample *sample, const struct lock *lock)
{
	struct profile *profile = sample->profile;
	size_t waiters = 0, shares = lock->holders.count ?: 1;
	vec_each (waiter, &lock->waiters)
		waiters += !snapshot_followed(sample->snapshot, waiter->actor->pid);
	for (size_t i = 0; waiters && i < shares; i++) {
		const struct holder *holder = lock->holders.count ? &lock->holders.at[i] : NULL;
		const struct actor *actor = holder ? holder->actor : NULL;
		const struct account *account =
			actor ? profile_account(profile, sample->snapshot, actor) : NULL;
		if (account ? !account->is_wanted : profile->options.thread_count > 0)
			continue;
		// A stack from before or after it held the lock would accuse the wrong code.
		bool has_stack = actor && (holder->current || !actor->stack->count);
		struct cell *cell =
			cell_for(profile, account, lock, has_stack ? actor->stack : NULL);
		double seconds = sample->weight_s * (double)waiters / (double)shares;
		charge(sample, cell, METRIC_BLAME, seconds);
		if (is_unheld(lock))
			cell->unheld_s += seconds;
	}
}

static void note_unseen(struct unseen_samples *samples, const struct unseen *unseen,
			const char *joint)
{
	// The text of every sample would take longer than adding it up.
	if (__builtin_popcountll(++samples->count) == 1)
		snprintf(samples->text, sizeof(samples->text), "%.700s%s%.300s", unseen->what,
			 joint, unseen->next);
}

static void take_notes(const struct sample *sample)
{
	struct profile *profile = sample->profile;
	struct profile_summary *summary = &profile->summary;
	const struct snapshot *snapshot = sample->snapshot;
	char text[256];
	vec_each (process, &snapshot->processes) {
		snprintf(text, sizeof(text), "%.64s (pid %d on %.64s)", process->name ?: "?",
			 process->pid, snapshot->host ?: "?");
		if (!process->followed && profile_announce(profile, text))
			vec_push(&summary->processes, profile_name(profile, text));
	}
	if (snapshot->sampler && !strstr(summary->sampler ?: "", snapshot->sampler)) {
		snprintf(text, sizeof(text), "%.32s%s%.16s", summary->sampler ?: "",
			 summary->sampler ? ", " : "", snapshot->sampler);
		summary->sampler = profile_name(profile, text);
	}
	if (snapshot->unseen.count && !snapshot->findings.count)
		note_unseen(&summary->undecided, snapshot->unseen.at, ". Next: ");
	vec_each (unseen, &snapshot->unseen) {
		if (unseen_hides_waits(unseen)) {
			note_unseen(&summary->blind, unseen, "; ");
			break;
		}
	}
	vec_each (warning, &snapshot->warnings)
		if (summary->warnings.count < MAX_NOTES)
			profile_warn(profile, *warning);
	findings_add(profile, snapshot, sample->at_s);
}

void profile_add(struct profile *profile, const struct snapshot *snapshot, double at_s,
		 double weight_s)
{
	const struct profile_options *options = &profile->options;
	double end = options->to_s > 0 ? fmin(at_s, options->to_s) : at_s;
	double cut =
		at_s - end + fmax(options->from_s - (at_s - weight_s), 0) * (options->from_s > 0);
	if (!(weight_s - cut > 0))
		return;
	struct sample sample = {profile, snapshot, end, weight_s - cut,
				profile_batch(profile, end)};
	struct profile_summary *summary = &profile->summary;
	if (summary->samples++ == 0)
		summary->time = snapshot->time;
	profile->batch_weights[sample.batch] += sample.weight_s;
	profile->source_duration_s += sample.weight_s;
	summary->duration_s = fmax(summary->duration_s, profile->source_duration_s);

	struct actor *const *actors = snapshot->actors.at;
	for (size_t first = 0, next = 0; first < snapshot->actors.count; first = next) {
		while (next < snapshot->actors.count && actors[next]->pid == actors[first]->pid)
			next++;
		if (!snapshot_followed(snapshot, actors[first]->pid))
			charge_process(&sample, actors + first, next - first);
	}
	vec_each (lock, &snapshot->locks)
		if ((*lock)->kind->role == ROLE_LOCK && profile_wants_lock(profile, *lock))
			charge_blame(&sample, *lock);
	take_notes(&sample);
}
