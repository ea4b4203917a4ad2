// What one sample adds to each metric.
#include <stdio.h>

#include "base/text.h"
#include "profile/cells.h"

enum { MAX_NOTES = 100 };

static void charge(const struct sample *sample, struct cell *cell, enum metric metric,
		   double seconds)
{
	struct profile_summary *summary = &sample->profile->summary;
	cell_add(sample->profile, cell, sample->batch, metric, seconds);
	cell->metric_samples[metric] += cell->last_sample[metric] != summary->samples;
	cell->samples += cell->last_sample[METRIC_COUNT] != summary->samples;
	cell->last_sample[metric] = cell->last_sample[METRIC_COUNT] = summary->samples;
}

static bool is_in_mpi(const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	return lock && (lock->kind == &kind_mpi_collective || lock->kind == &kind_mpi_transfer);
}

// A loop that gives its CPU away waits for something, even if we cannot tell for what.
static bool is_yielding(const struct actor *actor)
{
	return !actor->waits_for && actor->stack->count && actor->state == THREAD_RUNNING &&
	       name_matches(actor->stack->frames->function, "sched_yield __*sched_yield");
}

static enum event_sort event_awaited(const struct actor *actor)
{
	const struct lock_kind *kind = actor->waits_for ? actor->waits_for->kind : NULL;
	if (!kind)
		return is_yielding(actor) ? EVENT_RESULT : EVENT_NONE;
	if (kind->is_barrier || is_in_mpi(actor) || kind == &kind_omp_ordered ||
	    kind == &kind_omp_taskwait)
		return EVENT_TEAM;
	if (kind->gives_result)
		return EVENT_RESULT;
	if (kind->role != ROLE_EVENT && kind != &kind_join)
		return EVENT_NONE;
	if (kind == &kind_omp_idle || kind == &kind_tbb_idle || kind == &kind_jvm_idle)
		return EVENT_POOL;
	return kind->is_unknown ? EVENT_UNKNOWN : EVENT_ANY;
}

// A coroutine may have an event all to itself, and there may be millions.
static bool tells_apart(struct profile *profile, const struct actor *actor, const struct lock *lock)
{
	if (actor && !actor->thread && lock->kind->role != ROLE_LOCK)
		return false;
	if (HASH_COUNT(profile->cells) < MAX_CELLS_BY_ADDRESS)
		return true;
	profile_warn(profile, "there are too many different locks and stacks, so later locks have "
			      "no address; report a part at a time with --from and --to");
	return false;
}

// The frame whose section the actor is in, or wants to be in.
static int section_frame(const struct actor *actor, const struct lock *lock, bool waits)
{
	if (waits)
		return (int)actor->wrappers;
	const struct holder *holder = lock ? lock_holder(lock, actor) : NULL;
	return holder ? holder->frame : NO_FRAME;
}

// The actor is NULL if its stack says nothing of the lock.
static struct cell *cell_for(const struct sample *sample, const struct account *account,
			     const struct actor *actor, const struct lock *lock, bool waits)
{
	struct profile *profile = sample->profile;
	struct cell_key key = {.account = account,
			       .event = waits ? event_awaited(actor) : EVENT_NONE};
	struct label label;
	if (lock && lock->kind == &kind_join) { // whose name is new for each thread
		key.lock = key.kind = lock->kind->name;
	} else if (lock) {
		bool apart = tells_apart(profile, actor, lock);
		label = lock_label(lock);
		key.lock = lock->name ?: apart ? label.text : lock->kind->name;
		key.kind = lock->kind->name;
		key.address = apart ? lock->address : 0;
		key.lock_pid = key.address ? lock->pid : 0;
	} else if (key.event) {
		key.lock = key.kind = "yield";
	}
	int section = actor ? section_frame(actor, lock, waits) : NO_FRAME;
	key.stack = actor ? actor->stack : NULL;
	key.region = actor ? region_of(sample, actor) : NULL;
	place_cell(profile, &key, lock, section, waits);
	return profile_cell(profile, key);
}

static bool stays_with(const struct profile *profile, const struct account *account,
		       const struct lock *lock)
{
	return account->cell && account->sample + 1 == profile->summary.samples &&
	       account->lock_key == (lock ? lock->key ?: lock->address : 0) &&
	       !lock == !account->cell->key.lock;
}

// The cell for what the thread is doing now: waiting for the lock, or else holding it.
static struct cell *own_cell(const struct sample *sample, struct account *account,
			     const struct actor *actor, const struct lock *lock, bool waits)
{
	const struct profile *profile = sample->profile;
	int frame = section_frame(actor, lock, waits);
	if (!stays_with(profile, account, lock) || account->frame != frame ||
	    account->activity != actor_activity(actor) ||
	    account->cell->key.event != (waits ? event_awaited(actor) : EVENT_NONE) ||
	    (account->cell->key.region && region_is_told_by_others(actor)) ||
	    !stack_equal(account->cell->key.stack, actor->stack))
		account->cell = cell_for(sample, account, actor, lock, waits);
	account->frame = frame;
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
	struct cell *cell = own_cell(sample, account, actor, actor->waits_for, true);
	cell->waits += !goes_on;
	charge(sample, cell, METRIC_WAIT, sample->weight_s);
	if (actor->spinning)
		charge(sample, cell, METRIC_SPIN, sample->weight_s);
}

static void charge_blocked(const struct sample *sample, struct account *account,
			   const struct actor *actor)
{
	struct cell *cell = own_cell(sample, account, actor, actor->waits_for, true);
	charge(sample, cell, METRIC_BLOCKED, sample->weight_s);
	cell->age_sum += sample->weight_s * fmin(fmax(actor_wait_s(actor), 0), MAX_COUNTED_AGE_S);
	cell->timed_s += actor->timed ? sample->weight_s : 0;
}

static const struct lock *lock_held_by(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if (is_in_section(actor, *lock))
			return *lock;
	return NULL;
}

// Returns the cell, unless the filters leave it out.
static struct cell *charge_work(const struct sample *sample, struct account *account,
				const struct actor *actor, double idle_share)
{
	const struct lock *held = lock_held_by(actor);
	if (!profile_wants_lock(sample->profile, held))
		return NULL;
	struct cell *cell = own_cell(sample, account, actor, held, false);
	charge(sample, cell, METRIC_WORK, sample->weight_s);
	if (idle_share > 0)
		charge(sample, cell, METRIC_IDLENESS, sample->weight_s * idle_share);
	return cell;
}

// One that waits for input while its team waits for it is as late as one that computes.
static bool listens_in_team(const struct actor *actor)
{
	for (size_t i = 0; actor->listening && i < actor->holds.count; i++)
		if (actor->holds.at[i]->kind == &kind_omp_barrier)
			return true;
	return false;
}

// A coroutine's work is its thread's, and one that is idle keeps no thread so.
static enum actor_activity counted_activity(const struct actor *actor)
{
	enum actor_activity activity = actor_activity(actor);
	if (!actor->thread)
		return activity == ACTIVITY_WAITING ? activity : ACTIVITY_BLOCKED;
	if (listens_in_team(actor))
		return ACTIVITY_WORKING;
	return activity == ACTIVITY_WORKING && event_awaited(actor) ? ACTIVITY_IDLE : activity;
}

static bool is_blocked(const struct actor *actor)
{
	return !actor->listening && actor->state != THREAD_STOPPED &&
	       actor->state != THREAD_EXITED && event_awaited(actor);
}

struct headcount {
	size_t working, idle, in_mpi; // the last are not among the idle
};

static void count_actor(struct headcount *count, const struct actor *actor)
{
	enum actor_activity activity = counted_activity(actor);
	count->working += activity == ACTIVITY_WORKING;
	if (activity == ACTIVITY_IDLE)
		++*(is_in_mpi(actor) ? &count->in_mpi : &count->idle);
}

static bool is_rank(const struct process *process)
{
	return process && process->ranks > 0 && !process->followed;
}

// All zero unless the snapshot has every rank of the job.
static struct headcount count_job(const struct snapshot *snapshot)
{
	struct headcount job = {0};
	int present = 0, ranks = 0;
	vec_each (process, &snapshot->processes) {
		present += is_rank(process);
		ranks = is_rank(process) ? process->ranks : ranks;
	}
	for (size_t i = 0; ranks && present >= ranks && i < snapshot->actors.count; i++)
		if (is_rank(snapshot_process(snapshot, snapshot->actors.at[i]->pid)))
			count_actor(&job, snapshot->actors.at[i]);
	return job;
}

static double share_of(size_t idle, size_t working)
{
	return working ? (double)idle / (double)working : 0;
}

// The idle threads of a process wait for the working threads of that process, and those in MPI for
// the working threads of every rank.
static void charge_process(const struct sample *sample, struct actor *const *actors, size_t count,
			   struct headcount job)
{
	struct profile *profile = sample->profile;
	struct headcount own = {0};
	for (size_t i = 0; i < count; i++)
		count_actor(&own, actors[i]);
	profile->summary.idle_s += (double)(own.idle + own.in_mpi) * sample->weight_s;
	bool in_job = is_rank(snapshot_process(sample->snapshot, actors[0]->pid));
	bool is_apart = in_job && !job.working && !job.in_mpi;
	double idle_share =
		share_of(own.idle, own.working) + (in_job ? share_of(job.in_mpi, job.working) : 0);
	for (size_t i = 0; i < count; i++) {
		const struct actor *actor = actors[i];
		struct account *account = profile_account(profile, sample->snapshot, actor);
		enum actor_activity activity = counted_activity(actor);
		bool waits = activity == ACTIVITY_WAITING || activity == ACTIVITY_SPINNING;
		if (waits && actor->holds.count)
			orders_add(profile, actor);
		if (waits || (actor_activity(actor) == ACTIVITY_WORKING && !is_blocked(actor))) {
			account->busy_s += sample->weight_s;
			profile->busy_s += sample->weight_s;
		}
		if (is_apart && is_in_mpi(actor))
			ranks_add(profile, sample, NULL);
		if (!account->is_wanted)
			continue;
		if (profile->options.timeline && actor->thread)
			timeline_add(profile, account, actor, sample->at_s, sample->weight_s);
		if (activity == ACTIVITY_WORKING) {
			struct cell *cell = charge_work(sample, account, actor, idle_share);
			if (is_apart && cell)
				ranks_add(profile, sample, cell);
		} else if (waits && profile_wants_lock(profile, actor->waits_for)) {
			charge_wait(sample, account, actor);
		} else if (is_blocked(actor) && profile_wants_lock(profile, actor->waits_for)) {
			charge_blocked(sample, account, actor);
		}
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
			cell_for(sample, account, has_stack ? actor : NULL, lock, false);
		double seconds = sample->weight_s * (double)waiters / (double)shares;
		charge(sample, cell, METRIC_BLAME, seconds);
		if (is_unheld(lock))
			cell->unheld_s += seconds;
	}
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
	doubts_add(sample);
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

	vec_each (process, &snapshot->processes)
		note_system_libraries(profile, process);
	struct headcount job = count_job(snapshot);
	struct actor *const *actors = snapshot->actors.at;
	for (size_t first = 0, next = 0; first < snapshot->actors.count; first = next) {
		while (next < snapshot->actors.count && actors[next]->pid == actors[first]->pid)
			next++;
		if (!snapshot_followed(snapshot, actors[first]->pid))
			charge_process(&sample, actors + first, next - first, job);
	}
	vec_each (lock, &snapshot->locks)
		if ((*lock)->kind->role == ROLE_LOCK && profile_wants_lock(profile, *lock))
			charge_blame(&sample, *lock);
	take_notes(&sample);
}
