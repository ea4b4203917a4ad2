// find_hangs on random snapshots, against a model that simply lets every thread run that can.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/findings.h"
#include "scenes.h"

enum { MAX_THREADS = 9, MAX_LOCKS = 6, TRIALS = 20000, LONG_CYCLE = 20000 };

typedef uint32_t thread_set;

static unsigned pick(unsigned *seed, size_t choices)
{
	return (unsigned)((size_t)rand_r(seed) % choices);
}

static thread_set only(const struct actor *thread)
{
	return 1U << thread->index;
}

enum shape { MUTEX, WRITTEN, READ, ANY_OF, SHAPES };

static enum shape add_random_lock(struct snapshot *snapshot, unsigned *seed)
{
	enum shape shape = (enum shape)pick(seed, SHAPES);
	struct lock *lock = scene_lock(snapshot, shape == ANY_OF ? &kind_child : &kind_stdio, NULL);
	lock->state = LOCK_HELD;
	lock->any_holder = shape == ANY_OF;
	lock->more_holders = shape >= READ && !pick(seed, 5);
	size_t threads = snapshot->actors.count, first = pick(seed, threads);
	size_t holders = shape >= READ ? pick(seed, 4) : pick(seed, 8) > 0;
	for (size_t i = 0; i < holders && i < threads; i++)
		scene_hold(lock, snapshot->actors.at[(first + i) % threads])->mode =
			shape == READ ? MODE_SHARED : MODE_EXCLUSIVE;
	return shape;
}

static struct snapshot *random_snapshot(unsigned seed)
{
	struct snapshot *snapshot = scene_create();
	for (unsigned left = 1 + pick(&seed, MAX_THREADS); left; left--)
		scene_thread(snapshot, "worker", "work");
	enum shape shapes[MAX_LOCKS] = {0};
	for (unsigned i = 0, count = 1 + pick(&seed, MAX_LOCKS); i < count; i++)
		shapes[i] = add_random_lock(snapshot, &seed);
	vec_each (entry, &snapshot->actors) {
		struct actor *thread = *entry;
		if (!pick(&seed, 8))
			continue;
		size_t lock = pick(&seed, snapshot->locks.count);
		bool has_modes = shapes[lock] == WRITTEN || shapes[lock] == READ;
		thread->wait_mode = has_modes && pick(&seed, 2) ? MODE_SHARED : MODE_EXCLUSIVE;
		thread->timed = !pick(&seed, 10);
		thread->steady = pick(&seed, 10);
		lock_add_waiter(snapshot->locks.at[lock], thread);
	}
	snapshot_arrange(snapshot);
	return snapshot;
}

static thread_set ahead_of(const struct actor *thread)
{
	const struct lock *lock = thread->waits_for;
	thread_set holders = 0, writers = 0;
	if (!lock)
		return 0;
	vec_each (holder, &lock->holders)
		holders |= only(holder->actor);
	vec_each (waiter, &lock->waiters)
		writers |= waiter->actor->wait_mode == MODE_EXCLUSIVE ? only(waiter->actor) : 0;
	bool joins_readers = holders && thread->wait_mode == MODE_SHARED &&
			     lock->holders.at->mode == MODE_SHARED;
	return joins_readers ? writers : holders;
}

static bool can_run(const struct actor *thread, thread_set stuck)
{
	thread_set ahead = ahead_of(thread);
	if (!ahead || thread->timed || !thread->steady)
		return true;
	if (thread->waits_for->any_holder)
		return thread->waits_for->more_holders || ahead & ~stuck;
	return !(ahead & stuck);
}

// For each thread, the stuck threads that it waits for, however indirectly.
static void model(const struct snapshot *snapshot, thread_set *reaches)
{
	size_t count = snapshot->actors.count;
	thread_set stuck = (1U << count) - 1;
	for (size_t round = 0; round < count; round++)
		vec_each (thread, &snapshot->actors)
			stuck &= can_run(*thread, stuck) ? ~only(*thread) : ~0U;
	for (size_t i = 0; i < count; i++)
		reaches[i] = stuck >> i & 1 ? ahead_of(snapshot->actors.at[i]) & stuck : 0;
	for (size_t via = 0; via < count; via++)
		for (size_t i = 0; i < count; i++)
			reaches[i] |= reaches[i] >> via & 1 ? reaches[via] : 0;
}

static void check_against_model(const struct snapshot *snapshot, unsigned seed)
{
	thread_set reaches[MAX_THREADS] = {0}, group_of[MAX_THREADS] = {0};
	int mentions[MAX_THREADS] = {0};
	model(snapshot, reaches);
	vec_each (finding, &snapshot->findings) {
		assert_ptr_equal(finding->kind, &finding_deadlock);
		thread_set members = 0;
		vec_each (thread, &finding->actors)
			members |= only(*thread);
		vec_each (thread, &finding->actors) {
			group_of[(*thread)->index] = members;
			mentions[(*thread)->index]++;
		}
		vec_each (thread, &finding->queued)
			mentions[(*thread)->index]++;
		for (size_t i = 0; i < finding->locks.count; i++)
			for (size_t j = 0; j < i; j++)
				if (finding->locks.at[i] == finding->locks.at[j])
					fail_msg("seed %u: a lock is listed twice", seed);
	}
	for (size_t i = 0; i < snapshot->actors.count; i++) {
		thread_set mutual = 0;
		for (size_t j = 0; j < snapshot->actors.count; j++)
			mutual |= (reaches[i] >> j & reaches[j] >> i & 1) << j;
		if (group_of[i] != mutual || mentions[i] > 1 || (reaches[i] && !mentions[i]))
			fail_msg("seed %u: thread %zu is in group %#x, not %#x, with %d mentions",
				 seed, i, group_of[i], mutual, mentions[i]);
	}
}

static void deadlocks_match_the_model(void **state)
{
	(void)state;
	int hung = 0;
	for (unsigned seed = 1; seed <= TRIALS; seed++) {
		struct snapshot *snapshot = random_snapshot(seed);
		find_hangs(snapshot, 0);
		check_against_model(snapshot, seed);
		hung += snapshot_has_hang(snapshot);
		snapshot_release(snapshot);
	}
	assert_in_range(hung, TRIALS / 10, TRIALS - TRIALS / 10);
}

// Adds what the other findings go by: gone holders, other states, and times on either side of 1 s.
static void age(struct snapshot *snapshot, unsigned seed)
{
	vec_each (thread, &snapshot->actors) {
		(*thread)->watched_s = pick(&seed, 4) ? 2 : 0;
		(*thread)->parked_s = pick(&seed, 8) ? 2 : 0;
		(*thread)->thread->starved = !pick(&seed, 30);
	}
	vec_each (entry, &snapshot->locks) {
		struct lock *lock = *entry;
		lock->unchanged_s = pick(&seed, 4) ? 2 : 0;
		if (!pick(&seed, 5))
			lock_add_holder(lock,
					(struct holder){.tid = 99, .gone = true, .frame = -1});
		if (!lock->holders.count)
			lock->state = (enum lock_state)pick(&seed, LOCK_INVALID + 1);
	}
}

// As a bit for each kind of finding: the hangs that the lock alone shows.
static unsigned dead_ends(const struct snapshot *snapshot, const struct lock *lock)
{
	bool steady = false, untimed = false, watched = lock->unchanged_s > 1, asleep = true;
	bool some_gone = false, all_gone = !lock->more_holders;
	vec_each (entry, &snapshot->actors) {
		const struct actor *thread = *entry;
		bool waits = thread->waits_for == lock;
		steady |= waits && thread->steady;
		untimed |= waits && thread->steady && !thread->timed;
		watched &= !thread->thread->starved && (!waits || thread->watched_s > 1);
		asleep &= thread->parked_s > 1;
	}
	vec_each (holder, &lock->holders) {
		some_gone |= holder->gone;
		all_gone &= holder->gone;
	}
	bool orphaned = steady && some_gone && (all_gone || !lock->any_holder);
	bool lost = untimed && lock->state == LOCK_FREE && !lock->any_holder && (watched || asleep);
	bool invalid = steady && lock->state == LOCK_INVALID;
	return (unsigned)(orphaned << finding_orphaned.number | lost << finding_lost_wakeup.number |
			  invalid << finding_invalid_lock.number);
}

static void check_other_findings(const struct snapshot *snapshot, unsigned seed)
{
	unsigned found[MAX_LOCKS] = {0};
	thread_set named = 0;
	vec_each (finding, &snapshot->findings) {
		const struct lock *lock = finding->locks.at[0];
		assert_non_null(finding->summary);
		assert_true(finding == snapshot->findings.at ||
			    finding[-1].kind->number <= finding->kind->number);
		if (!finding->kind->is_hang)
			assert_true(lock->kind->role == ROLE_LOCK && lock->unchanged_s > 1);
		else if (!finding->kind->is_cycle)
			found[lock->index] |= 1U << finding->kind->number;
		vec_each (thread, &finding->actors)
			named |= only(*thread);
		vec_each (thread, &finding->queued)
			named |= only(*thread);
		if (finding->root && finding->root->waits_for)
			named |= only(finding->root);
	}
	vec_each (lock, &snapshot->locks)
		if (found[(*lock)->index] != dead_ends(snapshot, *lock))
			fail_msg("seed %u: %s has findings %#x", seed, (*lock)->id,
				 found[(*lock)->index]);
	vec_each (thread, &snapshot->actors) {
		const struct lock *lock = (*thread)->waits_for;
		bool stalled = lock && lock->kind->role == ROLE_LOCK && lock->unchanged_s > 1 &&
			       (*thread)->watched_s > 1;
		if (named & only(*thread) ? !lock : stalled)
			fail_msg("seed %u: thread %d is misjudged", seed, (*thread)->thread->tid);
	}
}

static void other_findings_match_the_model(void **state)
{
	(void)state;
	int seen[5] = {0};
	for (unsigned seed = 1; seed <= TRIALS; seed++) {
		struct snapshot *snapshot = random_snapshot(seed);
		age(snapshot, ~seed);
		find_hangs(snapshot, 1);
		check_other_findings(snapshot, seed);
		vec_each (finding, &snapshot->findings)
			seen[finding->kind->number]++;
		snapshot_release(snapshot);
	}
	for (size_t kind = 0; kind < ARRAY_SIZE(seen); kind++)
		assert_true(seen[kind] > TRIALS / 100);
}

static void long_cycle_is_listed_in_order(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	for (size_t i = 0; i < LONG_CYCLE; i++) {
		struct actor *thread = scene_thread(snapshot, "worker", "work");
		thread->steady = true;
		scene_hold(scene_lock(snapshot, &kind_mutex, NULL), thread);
	}
	for (size_t i = 0; i < LONG_CYCLE; i++)
		lock_add_waiter(snapshot->locks.at[(i + 1) % LONG_CYCLE], snapshot->actors.at[i]);
	snapshot_arrange(snapshot);
	assert_false(find_hangs(snapshot, 0));
	assert_int_equal(snapshot->findings.count, 1);
	assert_int_equal(snapshot->findings.at->actors.count, LONG_CYCLE);
	for (size_t i = 0; i < LONG_CYCLE; i++)
		assert_int_equal(snapshot->findings.at->actors.at[i]->index, i);
	snapshot_release(snapshot);
}

// In quadratic time, this would take many minutes.
static void long_chain_has_one_root(void **state)
{
	(void)state;
	enum { LINKS = 100000 };
	struct snapshot *snapshot = scene_create();
	struct lock *lock = scene_lock(snapshot, &kind_condvar, NULL);
	for (size_t i = 0; i < LINKS; i++) {
		struct actor *thread = scene_thread(snapshot, "worker", "work");
		lock_add_waiter(lock, thread);
		thread->watched_s = lock->unchanged_s = 2;
		thread->enclosed = thread->steady = true;
		lock = scene_lock(snapshot, &kind_mutex, NULL);
		scene_hold(lock, thread);
	}
	for (int timed = 0; timed < 2; timed++) {
		snapshot->actors.at[0]->timed = timed;
		snapshot->processes.at->at_standstill = !timed;
		snapshot_drop_findings(snapshot);
		find_hangs(snapshot, 1);
		const struct finding *finding = snapshot->findings.at;
		assert_int_equal(snapshot->findings.count, 1);
		assert_ptr_equal(finding->kind, timed ? &finding_stall : &finding_standstill);
		assert_int_equal(finding->queued.count, LINKS - 2);
	}
	snapshot_release(snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deadlocks_match_the_model),
		cmocka_unit_test(other_findings_match_the_model),
		cmocka_unit_test(long_cycle_is_listed_in_order),
		cmocka_unit_test(long_chain_has_one_root),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
