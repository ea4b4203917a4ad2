// The metrics on snapshots built by hand, and the intervals on simulated waits.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "profile/cells.h"
#include "report/profile_report.h"
#include "scenes.h"

#define assert_near(a, b) assert_true(fabs((a) - (b)) < 1e-9)

static struct lock *add_lock(struct snapshot *snapshot, const char *name)
{
	struct lock *lock = scene_lock(snapshot, &kind_mutex, name);
	lock->key = snapshot->locks.count;
	return lock;
}

// One holder in fill(), a sleeping and a spinning waiter, and three idle threads.
static struct snapshot *contention(void)
{
	struct snapshot *snapshot = scene_create();
	struct lock *cache = add_lock(snapshot, "cache");
	scene_hold(cache, scene_thread(snapshot, "filler", "fill main"));
	lock_add_waiter(cache, scene_thread(snapshot, "getter", "get main"));
	lock_add_waiter(cache, scene_thread(snapshot, "putter", "put main"));
	snapshot->actors.at[2]->spinning = true;
	struct lock *jobs = scene_lock(snapshot, &kind_condvar, "jobs");
	for (int i = 0; i < 3; i++)
		lock_add_waiter(jobs, scene_thread(snapshot, "pool", "take main"));
	return snapshot;
}

// Takes the snapshot, and adds it as each of a second's ten samples.
static struct profile *add_second(struct profile *profile, struct snapshot *snapshot,
				  double start_s)
{
	for (int i = 1; i <= 10; i++)
		profile_add(profile, snapshot, start_s + 0.1 * i, 0.1);
	snapshot_release(snapshot);
	return profile;
}

static struct profile *profile_of(struct snapshot *snapshot, struct profile_options options)
{
	return add_second(profile_create(&options), snapshot, 0);
}

static struct profile_row find_row(const struct profile *profile, enum group_key key,
				   const char *name)
{
	struct profile_table table;
	struct profile_row found = {0};
	profile_group(profile, 1U << key, METRIC_WAIT, &table);
	vec_each (row, &table.rows) {
		if (strcmp(row_key(row, key) ?: "", name) == 0) {
			assert_int_equal(found.samples, 0);
			found = *row;
		}
	}
	profile_table_deinit(&table);
	return found;
}

static double seconds(const struct profile *profile, const char *function, enum metric metric)
{
	return find_row(profile, KEY_FUNCTION, function).metrics[metric].seconds;
}

static void test_each_metric(void **state)
{
	(void)state;
	struct profile *profile = profile_of(contention(), (struct profile_options){0});
	assert_near(seconds(profile, "get", METRIC_WAIT), 1);
	assert_near(seconds(profile, "get", METRIC_SPIN), 0);
	assert_near(seconds(profile, "put", METRIC_WAIT), 1);
	assert_near(seconds(profile, "put", METRIC_SPIN), 1);
	assert_near(seconds(profile, "fill", METRIC_BLAME), 2);
	assert_near(seconds(profile, "fill", METRIC_WORK), 1);
	assert_near(seconds(profile, "fill", METRIC_IDLENESS), 3);
	assert_near(find_row(profile, KEY_SYNC_OBJ, "jobs").metrics[METRIC_WAIT].seconds, 0);
	assert_near(find_row(profile, KEY_SYNC_OBJ, "jobs").metrics[METRIC_BLOCKED].seconds, 3);
	assert_int_equal(find_row(profile, KEY_SYNC_OBJ, "cache").waits, 2);
	assert_int_equal(find_row(profile, KEY_FUNCTION, "fill").samples, 10);
	const struct profile_summary *summary = profile_summary(profile);
	assert_near(summary->total_s[METRIC_BLAME], summary->total_s[METRIC_WAIT]);
	assert_near(summary->duration_s, 1);
	profile_destroy(profile);
}

static void test_readers_split_blame_and_a_stale_stack_gets_none(void **state)
{
	(void)state;
	struct snapshot *snapshot = contention();
	scene_hold(snapshot->locks.at[0], scene_thread(snapshot, "late", "moved_on"))->current =
		false;
	lock_add_waiter(add_lock(snapshot, "ownerless"), scene_thread(snapshot, "w", "wait"));
	struct profile *profile = profile_of(snapshot, (struct profile_options){0});
	assert_near(seconds(profile, "fill", METRIC_BLAME), 1);
	assert_near(seconds(profile, "moved_on", METRIC_BLAME), 0);
	assert_near(seconds(profile, UNKNOWN_HOLDER, METRIC_BLAME), 2);
	assert_near(find_row(profile, KEY_THREAD, "late").metrics[METRIC_BLAME].seconds, 1);
	assert_near(seconds(profile, "fill", METRIC_IDLENESS), 1.5);
	profile_destroy(profile);
}

static void test_blame_on_nobody_is_told_from_blame_on_someone_unknown(void **state)
{
	(void)state;
	struct snapshot *snapshot = contention();
	const char *names[] = {"free", "passing", "ownerless"};
	for (int i = 0; i < 3; i++) {
		struct lock *lock = add_lock(snapshot, names[i]);
		lock->state = i == 0 ? LOCK_FREE : LOCK_HELD;
		lock->changing_hands = i == 1;
		lock_add_waiter(lock, scene_thread(snapshot, "w", "wait"));
	}
	struct profile *profile = profile_of(snapshot, (struct profile_options){0});
	assert_near(seconds(profile, UNKNOWN_HOLDER, METRIC_BLAME), 3);
	assert_near(find_row(profile, KEY_FUNCTION, UNKNOWN_HOLDER).unheld_s, 2);
	assert_near(find_row(profile, KEY_SYNC_OBJ, "ownerless").unheld_s, 0);
	assert_near(find_row(profile, KEY_SYNC_OBJ, "cache").unheld_s, 0);
	profile_destroy(profile);
}

static void test_a_doubt_has_its_commoner_cause(void **state)
{
	(void)state;
	struct profile *profile = profile_create(&(struct profile_options){0});
	for (int i = 1; i <= 20; i++) {
		struct snapshot *snapshot = scene_create();
		struct actor *actor = scene_thread(snapshot, "woken", i == 1 ? "clone3" : "");
		actor->state = THREAD_RUNNING;
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_WAIT, i == 1 ? "no tables" : "no CPU",
						    "next", actor->pid});
		profile_add(profile, snapshot, 0.1 * i, 0.1);
		snapshot_release(snapshot);
	}
	assert_string_equal(profile_doubt(profile), "no CPU; next");
	profile_destroy(profile);
}

static void test_filters(void **state)
{
	(void)state;
	const struct {
		struct profile_options options;
		double wait_s, blame_s;
	} cases[] = {
		{{.from_s = 0.25, .to_s = 0.55}, 0.6, 0.6},
		{{.threads = (const char *[]){"g*"}, .thread_count = 1}, 1, 0},
		{{.threads = (const char *[]){"filler"}, .thread_count = 1}, 0, 2},
		{{.locks = (const char *[]){"cache"}, .lock_count = 1}, 2, 2},
		{{.locks = (const char *[]){"other"}, .lock_count = 1}, 0, 0},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct profile *profile = profile_of(contention(), cases[i].options);
		assert_near(profile_summary(profile)->total_s[METRIC_WAIT], cases[i].wait_s);
		assert_near(profile_summary(profile)->total_s[METRIC_BLAME], cases[i].blame_s);
		profile_destroy(profile);
	}
}

static void test_sources_merge_by_name(void **state)
{
	(void)state;
	struct profile *profile = profile_of(contention(), (struct profile_options){0});
	struct snapshot *elsewhere = contention();
	elsewhere->locks.at[0]->address += 4096;
	elsewhere->actors.at[1]->thread->tid += 500;
	profile_next_source(profile);
	add_second(profile, elsewhere, 0);
	assert_near(find_row(profile, KEY_SYNC_OBJ, "cache").metrics[METRIC_WAIT].seconds, 4);
	assert_near(find_row(profile, KEY_THREAD, "getter").metrics[METRIC_WAIT].seconds, 2);
	assert_near(profile_summary(profile)->duration_s, 1);
	profile_destroy(profile);
}

static struct snapshot *nested(bool reversed, bool current)
{
	struct snapshot *snapshot = scene_create();
	struct lock *locks[] = {add_lock(snapshot, "a"), add_lock(snapshot, "b")};
	struct actor *thread = scene_thread(snapshot, "t", reversed ? "backward" : "forward");
	scene_hold(locks[reversed], thread)->current = current;
	lock_add_waiter(locks[!reversed], thread);
	return snapshot;
}

static void test_inversion_needs_both_orders(void **state)
{
	(void)state;
	struct profile *profile = profile_of(nested(false, true), (struct profile_options){0});
	const struct profile_summary *summary = profile_summary(profile);
	add_second(profile, nested(true, false), 1);
	assert_int_equal(summary->inversions.count, 0);
	add_second(profile, nested(true, true), 2);
	assert_int_equal(summary->inversions.count, 1);
	const struct inversion *inversion = summary->inversions.at;
	assert_string_equal(stack_own_frame(inversion->one.stack)->function, "forward");
	assert_string_equal(stack_own_frame(inversion->other.stack)->function, "backward");
	assert_int_equal(inversion->other.samples, 10);
	profile_destroy(profile);
}

static void test_a_long_cycle_is_kept_whole_after_many_stalls(void **state)
{
	(void)state;
	enum { STALLS = 150, MEMBERS = 300 };
	struct snapshot *stalled = scene_create(), *hung = scene_create();
	for (int i = 0; i < STALLS; i++)
		vec_push(&stalled->findings,
			 (struct finding){.kind = &finding_stall,
					  .root = scene_thread(stalled, "slow", "nap main")});
	scene_cycle(hung, MEMBERS);
	struct profile *profile =
		add_second(profile_of(stalled, (struct profile_options){0}), hung, 1);
	assert_int_equal(profile_verdict(profile), VERDICT_HANG);
	const struct seen_finding *cycle = vec_last(&profile_summary(profile)->findings);
	assert_int_equal(cycle->member_count, MEMBERS);
	for (size_t i = 0; i < MEMBERS; i++) {
		assert_string_equal(cycle->members[i].holder,
				    cycle->members[(i + 1) % MEMBERS].name);
		assert_true(cycle->members[i].stack->count > 0);
	}
	profile_destroy(profile);
}

static void test_locks_with_one_key_are_no_inversion(void **state)
{
	(void)state;
	struct snapshot *snapshot = nested(false, true);
	snapshot->locks.at[0]->key = snapshot->locks.at[1]->key;
	struct profile *profile = profile_of(snapshot, (struct profile_options){0});
	assert_int_equal(profile_summary(profile)->inversions.count, 0);
	profile_destroy(profile);
}

// In quadratic time, this would take many minutes.
static void test_stacks_with_one_hash_stay_apart(void **state)
{
	(void)state;
	enum { STACKS = 100000 };
	struct profile *profile = profile_create(&(struct profile_options){0});
	for (int round = 0; round < 2; round++) {
		for (uint64_t pc = 0; pc < STACKS; pc++) {
			const struct frame frames[] = {{.pc = pc}, {.pc = hash_mix(0, pc)}};
			struct stack *stack = stack_create(frames, 2, NULL);
			struct stack *kept = profile_stack(profile, stack);
			assert_true(stack->hash == 0 && stack_equal(kept, stack));
			assert_int_equal(kept == stack, round == 0);
			stack_release(stack);
		}
	}
	profile_destroy(profile);
}

static void test_stacks_past_the_limit_keep_their_own_frame(void **state)
{
	(void)state;
	struct profile *profile = profile_create(&(struct profile_options){0});
	struct snapshot *snapshot = scene_create();
	struct stack *early = scene_thread(snapshot, "a", "early main")->stack;
	struct stack *late = scene_thread(snapshot, "b", "late main")->stack;
	profile_stack(profile, early);
	assert_int_equal(profile->kept_frames, early->count);
	profile->kept_frames = MAX_KEPT_FRAMES;
	assert_ptr_equal(profile_stack(profile, early), early);
	assert_int_equal(profile_stack(profile, late)->count, 1);
	assert_string_equal(profile_stack(profile, late)->frames->function, "late");
	assert_int_equal(profile_summary(profile)->warnings.count, 1);
	snapshot_release(snapshot);
	profile_destroy(profile);
}

static char *render(void (*write)(FILE *, const struct profile_view *), struct profile_view view)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	write(out, &view);
	fclose(out);
	return text;
}

static void test_awkward_names_stay_text_and_fit(void **state)
{
	(void)state;
	struct snapshot *snapshot = contention();
	AUTO_FREE char *function = format_string("ns::map<%0200d>::%0150d(int)", 1, 2);
	snapshot->locks.at[0]->name = "=1+\"2\";@x\n\033[2J";
	lock_add_waiter(snapshot->locks.at[0], scene_thread(snapshot, "日本語の名", function));
	struct profile *profile = profile_of(snapshot, (struct profile_options){0});
	struct profile_view view = {.profile = profile,
				    .order = {KEY_SYNC_OBJ, KEY_THREAD, KEY_FUNCTION},
				    .key_count = 3};

	AUTO_FREE char *csv = render(report_profile_csv, view);
	assert_non_null(strstr(csv, "\r\n\"'=1+\"\"2\"\";'@x\\"));
	AUTO_FREE char *folded = render(report_profile_folded, view);
	assert_non_null(strstr(folded, ";getter;main;get;"));
	assert_non_null(strstr(folded, " 1000000\n"));
	for (view.key_count = 0; view.key_count <= 3; view.key_count++) {
		AUTO_FREE char *text = render(report_profile_text, view);
		assert_null(strchr(text, '\033'));
		for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
			assert_in_range(strcspn(line, "\n"), 0, strstr(line, "日") ? 105 : 100);
	}
	profile_destroy(profile);
}

// Of 10 s at 100 Hz of a thread that waits for share of its time, and forgets in memory_s whether
// it was waiting: how often the interval holds the long-run truth.
static double coverage(double share, double memory_s)
{
	enum { RUNS = 400, SAMPLES = 1000 };
	unsigned short seed[3] = {1, 2, 3};
	struct snapshot *scenes[] = {scene_create(), scene_create()};
	scene_thread(scenes[0], "t", "work");
	lock_add_waiter(add_lock(scenes[1], "cache"), scene_thread(scenes[1], "t", "get"));
	int covered = 0;
	for (int run = 0; run < RUNS; run++) {
		struct profile *profile = profile_create(&(struct profile_options){0});
		bool waits = false;
		for (int i = 1; i <= SAMPLES; i++) {
			if (i == 1 || erand48(seed) > exp(-0.01 / memory_s))
				waits = erand48(seed) < share;
			profile_add(profile, scenes[waits], 0.01 * i, 0.01);
		}
		struct estimate wait = find_row(profile, KEY_FUNCTION, "get").metrics[METRIC_WAIT];
		covered += wait.low_s <= 10 * share && 10 * share <= wait.high_s;
		profile_destroy(profile);
	}
	snapshot_release(scenes[0]);
	snapshot_release(scenes[1]);
	return (double)covered / RUNS;
}

static void test_intervals_cover_the_truth(void **state)
{
	(void)state;
	static const double cases[][2] = {{0.5, 0.001}, {0.5, 0.02},  {0.5, 0.1},   {0.5, 0.3},
					  {0.5, 0.6},	{0.1, 0.001}, {0.1, 0.02},  {0.1, 0.1},
					  {0.9, 0.02},	{0.9, 0.1},   {0.01, 0.001}};
	double least = 1, most = 0;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double covered = coverage(cases[i][0], cases[i][1]);
		print_message("share %g, memory %g s: %.1f%%\n", cases[i][0], cases[i][1],
			      100 * covered);
		least = fmin(least, covered);
		most = fmax(most, covered);
	}
	// The worst case has only about eight independent stretches in a run, and gets 90%.
	assert_true(least >= 0.89 && most <= 0.99);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_metric),
		cmocka_unit_test(test_readers_split_blame_and_a_stale_stack_gets_none),
		cmocka_unit_test(test_blame_on_nobody_is_told_from_blame_on_someone_unknown),
		cmocka_unit_test(test_a_doubt_has_its_commoner_cause),
		cmocka_unit_test(test_filters),
		cmocka_unit_test(test_sources_merge_by_name),
		cmocka_unit_test(test_inversion_needs_both_orders),
		cmocka_unit_test(test_a_long_cycle_is_kept_whole_after_many_stalls),
		cmocka_unit_test(test_locks_with_one_key_are_no_inversion),
		cmocka_unit_test(test_stacks_with_one_hash_stay_apart),
		cmocka_unit_test(test_stacks_past_the_limit_keep_their_own_frame),
		cmocka_unit_test(test_awkward_names_stay_text_and_fit),
		cmocka_unit_test(test_intervals_cover_the_truth),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
