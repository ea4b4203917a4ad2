#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "profile/trends.h"
#include "scenes.h"

static const double STEP_S = 0.05;

// Thread 101 computes. In a contended look it holds the lock with that key, which 102 wants.
static void look(struct trend_tracker *tracker, int number, uint64_t key)
{
	struct snapshot *snapshot = scene_create();
	struct actor *worker = scene_thread(snapshot, "worker", key ? "slow main" : "other main");
	struct actor *client = scene_thread(snapshot, "client", "ask main");
	worker->thread->cpu_s = number * STEP_S / 2;
	if (key) {
		struct lock *lock = scene_lock(snapshot, &kind_mutex, "ledger");
		lock->key = key;
		scene_hold(lock, worker);
		lock_add_waiter(lock, client);
	}
	trends_add(tracker, snapshot, number * STEP_S, STEP_S);
	snapshot_release(snapshot);
}

static struct trends *after(struct trend_tracker *tracker, int from, int to, uint64_t key)
{
	for (int number = from; number < to; number++)
		look(tracker, number, key);
	return trends_take(tracker);
}

static void a_burst_fades_and_is_forgotten(void **state)
{
	(void)state;
	struct trend_tracker *tracker = trend_tracker_create();
	struct trends *during = after(tracker, 0, 100, 7), *later = after(tracker, 100, 200, 0);
	struct trends *much_later = after(tracker, 200, 1000, 0);
	trend_tracker_destroy(tracker);

	assert_float_equal(trends_lock(during, 7)->share, 0.5, 1e-6);
	assert_null(trends_lock(during, 7)->last);
	assert_float_equal(during->contention[during->point_count - 1], 0.5, 1e-6);
	assert_float_equal(trends_actor(during, 101)->cpu, 0.5, 1e-6);
	assert_true(isnan(trends_actor(during, 102)->cpu));
	assert_float_equal(profile_summary(during->profile)->total_s[METRIC_BLAME], 5, 1e-6);

	const struct lock_trend *faded = trends_lock(later, 7);
	assert_in_range(lround(100 * faded->share), 5, 20);
	assert_float_equal(faded->quiet_s, 5, 1e-6);
	const struct actor *holder = faded->last->locks.at[0]->holders.at->actor;
	assert_string_equal(stack_own_frame(holder->stack)->function, "slow");
	const uint8_t *strip = trends_actor(later, 102)->strip;
	assert_int_equal(strip[0], ACTIVITY_COUNT);
	assert_int_equal(strip[STRIP_SLOTS - 15], ACTIVITY_WAITING);
	assert_int_equal(strip[STRIP_SLOTS - 1], ACTIVITY_WORKING);

	assert_null(trends_lock(much_later, 7));
	assert_float_equal(profile_summary(much_later->profile)->total_s[METRIC_BLAME], 0, 1e-9);
	assert_in_range(lround(profile_summary(much_later->profile)->duration_s), 20, 30);
	trends_release(during);
	trends_release(later);
	trends_release(much_later);
}

static void churn_and_a_step_back_leave_little(void **state)
{
	(void)state;
	struct trend_tracker *tracker = trend_tracker_create();
	for (int number = 0; number < 5000; number++)
		look(tracker, number, (uint64_t)number + 1);
	struct trends *churned = trends_take(tracker), *rewound = after(tracker, 0, 1, 0);
	assert_in_range(churned->locks.count, 100, 400);
	assert_int_equal(churned->point_count, TREND_POINTS);
	assert_int_equal(rewound->locks.count, 0);
	assert_int_equal(rewound->point_count, 1);
	trends_release(churned);
	trends_release(rewound);
	trend_tracker_destroy(tracker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_burst_fades_and_is_forgotten),
		cmocka_unit_test(churn_and_a_step_back_leave_little),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
