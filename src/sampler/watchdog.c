#include "sampler/watchdog.h"

#include <string.h>

#include "base/clock.h"
#include "os/process_tree.h"

// A snapshot that costs more than this delays the next in proportion: 0.3% of a core at one a
// second.
static const double SNAPSHOT_BUDGET_S = 0.003, MOST_DELAY = 10, COST_SMOOTHING = 0.25;
static const double LONGEST_PERIOD_S = 1, SNAPSHOTS_PER_STALL = 5, LONGEST_PROBE_PERIOD_S = 10;
static const double PAST_S = 60;
enum { MAX_PAST_SNAPSHOTS = 256, MAX_PAST_ITEMS = 50000 };

void watchdog_init(struct watchdog *watchdog, struct sampler *sampler, enum stop_policy stop,
		   double stuck_s)
{
	*watchdog = (struct watchdog){
		.sampler = sampler,
		.stop = stop,
		.shortest_period_s = fmin(stuck_s / SNAPSHOTS_PER_STALL, LONGEST_PERIOD_S),
		.probe_period_s = fmin(stuck_s, LONGEST_PROBE_PERIOD_S),
	};
	pace_init(&watchdog->pace, 1 / watchdog->shortest_period_s, clock_now());
	watchdog->pace.due = watchdog->pace.start;
}

void watchdog_deinit(struct watchdog *watchdog)
{
	vec_each (past, &watchdog->past)
		snapshot_release(past->snapshot);
	vec_free(&watchdog->past);
	vec_free(&watchdog->restless);
}

void watchdog_drop_latest(struct watchdog *watchdog)
{
	snapshot_release(watchdog->past.at[--watchdog->past.count].snapshot);
}

static void remember(struct watchdog *watchdog, struct snapshot *snapshot, double at)
{
	vec_push(&watchdog->past, (struct past_snapshot){snapshot, at});
	struct past_snapshot *snapshots = watchdog->past.at;
	size_t count = watchdog->past.count, first = count - 1, items = 0;
	for (; first > 0 && count - first < MAX_PAST_SNAPSHOTS; first--) {
		items += snapshots[first].snapshot->actors.count +
			 snapshots[first].snapshot->locks.count;
		if (items > MAX_PAST_ITEMS || at - snapshots[first - 1].at > PAST_S)
			break;
	}
	for (size_t i = 0; i < first; i++)
		snapshot_release(snapshots[i].snapshot);
	watchdog->past.count -= first;
	memmove(snapshots, snapshots + first, watchdog->past.count * sizeof(*snapshots));
}

static bool seems_stuck(const struct watchdog *watchdog, const struct lock *lock)
{
	if (lock->kind->role != ROLE_LOCK)
		return false;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->spinning || lock->unchanged_s >= watchdog->probe_period_s / 2 ||
		    (lock->unchanged_s > 0 && waiter->actor->watched_s > 0))
			return true;
	return false;
}

static bool is_restless(const struct actor *thread)
{
	return thread->state == THREAD_RUNNING ||
	       (thread->thread->sleeping && !(thread->watched_s > 0));
}

// Only a stop tells a thread that spins on a lock from one that works, and some futex waits from
// idleness. So a thread that has kept at either for a whole period earns one snapshot with stops.
static bool wants_probe(struct watchdog *watchdog, const struct snapshot *snapshot, double now)
{
	bool due = now >= watchdog->probe_at, wanted = false;
	double age_at_last_probe = now - watchdog->probe_at + watchdog->probe_period_s;
	pid_list restless = {0};
	vec_each (entry, &snapshot->actors) {
		const struct actor *thread = *entry;
		if (!thread->thread)
			continue; // no stop tells more about a coroutine
		bool kept_on = is_restless(thread) &&
			       pid_list_has(&watchdog->restless, thread->thread->tid);
		if (kept_on || (due && is_restless(thread)))
			vec_push(&restless, thread->thread->tid);
		double overdue_s = thread->watched_s - watchdog->probe_period_s;
		wanted |= kept_on || (thread->waits_for && thread->waits_for->address &&
				      overdue_s >= 0 && overdue_s < age_at_last_probe);
	}
	vec_free(&watchdog->restless);
	watchdog->restless = restless;
	if (due)
		watchdog->probe_at = now + watchdog->probe_period_s;
	return due && wanted;
}

// The first snapshot loads symbols, and says nothing of what the others will cost.
static void schedule(struct watchdog *watchdog, double begun)
{
	double cpu_s = clock_cpu();
	double cost_s = fmin(cpu_s - watchdog->cpu_s, MOST_DELAY * SNAPSHOT_BUDGET_S);
	if (watchdog->pace.samples)
		watchdog->snapshot_cost_s += COST_SMOOTHING * (cost_s - watchdog->snapshot_cost_s);
	watchdog->cpu_s = cpu_s;
	watchdog->pace.period_s = watchdog->shortest_period_s *
				  fmax(1, watchdog->snapshot_cost_s / SNAPSHOT_BUDGET_S);
	watchdog->pace.due = begun; // a snapshot may be early, on request
	pace_advance(&watchdog->pace, begun, clock_now());
}

struct error *watchdog_snapshot(struct watchdog *watchdog, bool thorough,
				const struct snapshot **ret)
{
	enum stop_policy stop = watchdog->suspicious ? STOP_AUTO : STOP_NONE;
	if (thorough || watchdog->stop == STOP_NONE)
		stop = watchdog->stop;
	sampler_set_stop(watchdog->sampler, stop);
	double begun = clock_now();
	struct snapshot *snapshot;
	struct error *error = sampler_snapshot(watchdog->sampler, &snapshot);
	if (error)
		return error;
	watchdog->thorough = stop == watchdog->stop;
	watchdog->suspicious = wants_probe(watchdog, snapshot, begun) || snapshot->findings.count;
	vec_each (lock, &snapshot->locks)
		watchdog->suspicious |= seems_stuck(watchdog, *lock);
	remember(watchdog, snapshot, begun);
	schedule(watchdog, begun);
	*ret = snapshot;
	return NULL;
}
