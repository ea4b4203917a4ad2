// What a stall says, and whom it names as its root.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "report/report.h"
#include "scenes.h"

static void write_text(FILE *out, const struct snapshot *snapshot)
{
	report_text(out, snapshot, (struct text_style){0});
}

static struct actor *add_waiter(struct snapshot *snapshot, struct lock *lock, const char *name)
{
	struct actor *waiter = scene_thread(snapshot, name, "take");
	waiter->steady = true;
	waiter->watched_s = lock->unchanged_s = 2.3;
	lock_add_waiter(lock, waiter);
	return waiter;
}

static const struct finding *only_stall(struct snapshot *snapshot)
{
	snapshot_arrange(snapshot);
	find_hangs(snapshot, 1);
	assert_int_equal(snapshot->findings.count, 1);
	assert_ptr_equal(snapshot->findings.at->kind, &finding_stall);
	assert_false(snapshot_has_hang(snapshot));
	return snapshot->findings.at;
}

static void check_baton(bool owner_is_gone, const char *summary)
{
	struct snapshot *snapshot = scene_create();
	struct lock *lock = scene_lock(snapshot, &kind_mutex, "baton");
	struct actor *waiter = add_waiter(snapshot, lock, "first");
	struct actor *releaser = scene_thread(snapshot, "second", "relay");
	releaser->doing = "sleeping";
	if (owner_is_gone)
		lock_add_holder(lock, (struct holder){.tid = 77, .gone = true, .frame = -1});
	else
		scene_hold(lock, waiter);
	scene_hold(lock, releaser)->evidence = EVIDENCE_INFERRED;
	lock->any_holder = true;

	const struct finding *stall = only_stall(snapshot);
	assert_ptr_equal(stall->root, releaser);
	assert_string_equal(stall->summary, summary);
	AUTO_FREE char *text = scene_render(write_text, snapshot);
	assert_non_null(strstr(text, "Root: 102 (second) is sleeping"));
	assert_non_null(strstr(text, "to be released by 102 (second) [inferred]"));
	snapshot_release(snapshot);
}

static void a_baton_is_a_stall_behind_its_releaser(void **state)
{
	(void)state;
	check_baton(false, "Thread 102 (second) goes on to release baton (inferred), which thread "
			   "101 (first) took, and is sleeping in relay (bank.c:5); 1 thread is "
			   "queued behind it.");
	check_baton(true,
		    "Thread 102 (second) goes on to release baton (inferred), which thread 77 "
		    "took, and is sleeping in relay (bank.c:5); 1 thread is queued behind it.");
}

static void a_spinner_is_only_said_to_have_been_seen(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	struct lock *lock = scene_lock(snapshot, &kind_spinlock, "gate");
	struct actor *spinner = add_waiter(snapshot, lock, "spinner");
	spinner->spinning = true;
	spinner->state = THREAD_RUNNING;
	spinner->parked_s = NAN;
	assert_string_equal(
		only_stall(snapshot)->summary,
		"Thread 101 (spinner) waits for gate, whose holder is unknown. Of its "
		"waiters, thread 101 (spinner) was seen spinning at every sample for 2.3s.");
	AUTO_FREE char *text = scene_render(write_text, snapshot);
	assert_null(strstr(text, "unchanged"));
	assert_null(strstr(text, "spinning for"));
	snapshot_release(snapshot);
}

// Behind the stalled lock, a tail of waits leads into a ring of timed ones.
static void a_chain_ends_where_it_would_repeat(void **state)
{
	(void)state;
	for (size_t length = 2; length < 20; length++) {
		for (size_t tail = 0; tail + 1 < length; tail++) {
			struct snapshot *snapshot = scene_create();
			for (size_t i = 0; i < length; i++)
				scene_hold(scene_lock(snapshot, &kind_mutex, NULL),
					   scene_thread(snapshot, "link", "take"));
			for (size_t i = 0; i < length; i++) {
				snapshot->actors.at[i]->timed = true;
				lock_add_waiter(snapshot->locks.at[i + 1 < length ? i + 1 : tail],
						snapshot->actors.at[i]);
			}
			add_waiter(snapshot, snapshot->locks.at[0], "stalled");
			const struct finding *stall = only_stall(snapshot);
			assert_ptr_equal(stall->root,
					 snapshot->actors.at[length - 1 - !tail]); // no waiter
			assert_non_null(
				strstr(stall->summary, "a cycle that a timeout will break"));
			snapshot_release(snapshot);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_baton_is_a_stall_behind_its_releaser),
		cmocka_unit_test(a_spinner_is_only_said_to_have_been_seen),
		cmocka_unit_test(a_chain_ends_where_it_would_repeat),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
