// Which rows of two profiles are paired, and how often chance alone passes for a change.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "report/comparison.h"
#include "scenes.h"

static const struct builds unknown_builds;

// A thread that waits for share of its time, and forgets in memory_s whether it was waiting.
static struct profile *simulate(double share, double memory_s, int samples, unsigned short *seed)
{
	struct snapshot *scenes[] = {scene_create(), scene_create()};
	scene_thread(scenes[0], "t", "work");
	lock_add_waiter(scene_lock(scenes[1], &kind_mutex, "cache"),
			scene_thread(scenes[1], "t", "get"));
	struct profile *profile = profile_create(&(struct profile_options){0});
	bool waits = false;
	for (int i = 1; i <= samples; i++) {
		if (i == 1 || erand48(seed) > exp(-0.01 / memory_s))
			waits = erand48(seed) < share;
		profile_add(profile, scenes[waits], 0.01 * i, 0.01);
	}
	snapshot_release(scenes[0]);
	snapshot_release(scenes[1]);
	return profile;
}

// The share of pairs of runs, of 10 s and then 5 s, that are said to differ.
static double differing(double base_share, double share, double memory_s)
{
	enum { RUNS = 200 };
	unsigned short seed[3] = {1, 2, 3};
	int count = 0;
	for (int run = 0; run < RUNS; run++) {
		struct profile *old = simulate(base_share, memory_s, 1000, seed),
			       *now = simulate(share, memory_s, 500, seed);
		struct comparison totals;
		compare_profiles(now, &(struct baseline){old, &unknown_builds, &unknown_builds}, 0,
				 METRIC_WAIT, &totals);
		count += totals.rows.at->differences[METRIC_WAIT].change != CHANGE_WITHIN_ERROR;
		comparison_deinit(&totals);
		profile_destroy(old);
		profile_destroy(now);
	}
	print_message("%g to %g, memory %g s: %d of %d\n", base_share, share, memory_s, count,
		      RUNS);
	return (double)count / RUNS;
}

static void chance_is_seldom_a_change_and_a_halving_is_one(void **state)
{
	(void)state;
	static const double cases[][2] = {{0.5, 0.001}, {0.5, 0.1}, {0.1, 0.02}, {0.003, 0.001}};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_true(differing(cases[i][0], cases[i][0], cases[i][1]) <= 0.08);
	assert_true(differing(0.5, 0.25, 0.02) >= 0.9);
}

// Each lock is its name, and then the functions that wait for it.
static struct profile *waits_at(const char *const (*locks)[3], size_t count)
{
	struct snapshot *snapshot = scene_create();
	for (size_t i = 0; i < count; i++) {
		struct lock *lock = scene_lock(snapshot, &kind_mutex, locks[i][0]);
		lock->key = i + 1;
		for (size_t k = 1; k < 3 && locks[i][k]; k++)
			lock_add_waiter(lock, scene_thread(snapshot, "t", locks[i][k]));
	}
	struct profile *profile = profile_create(&(struct profile_options){0});
	for (int i = 1; i <= 20; i++)
		profile_add(profile, snapshot, 0.1 * i, 0.1);
	snapshot_release(snapshot);
	return profile;
}

static void a_lock_is_known_by_any_of_its_places_and_by_no_other(void **state)
{
	(void)state;
	static const char *const before[][3] = {{"mutex in put (a.c:3)", "put main", "get main"},
						{"mutex in flush (a.c:9)", "flush main"},
						{"table", "scan main"}};
	static const char *const after[][3] = {{"mutex in get (a.c:7)", "get main"},
					       {"mutex in evict (a.c:9)", "evict main"},
					       {"shards", "scan main"}};
	struct profile *old = waits_at(before, 3), *now = waits_at(after, 3);
	struct comparison comparison;
	compare_profiles(now, &(struct baseline){old, &unknown_builds, &unknown_builds},
			 1 << KEY_SYNC_OBJ, METRIC_WAIT, &comparison);
	assert_int_equal(comparison.rows.count, 5);
	vec_each (row, &comparison.rows) {
		bool is_pair = strcmp(row->names[KEY_SYNC_OBJ], after[0][0]) == 0;
		assert_int_equal(row->in_base && row->in_now, is_pair);
		assert_string_equal(row->base_names[KEY_SYNC_OBJ] ?: "",
				    is_pair ? before[0][0] : "");
	}
	comparison_deinit(&comparison);
	profile_destroy(old);
	profile_destroy(now);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chance_is_seldom_a_change_and_a_halving_is_one),
		cmocka_unit_test(a_lock_is_known_by_any_of_its_places_and_by_no_other),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
