// Resolving and proof, from samples and memory that the test writes. No process is involved.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "resolve/history.h"
#include "resolve/proof.h"
#include "saved_process.h"

enum { A = SAVED_PID, B, C, DEAD = 150, RUNS = -1 };
static const double SETTLE_S = 0.25;

static struct saved_process saved;
static struct snapshot *snapshot;
static uint64_t slices[3]; // of each thread, as its later sample will find them
static int awaits[3];

static int set_up(void **state)
{
	(void)state;
	saved_process_init(&saved, SETTLE_S);
	resolver_begin_pass(&saved.resolver, 10);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	snapshot_release(snapshot);
	snapshot = NULL;
	saved_process_deinit(&saved);
	return 0;
}

static void hold(int mutex, pid_t owner, uint32_t kind)
{
	saved.mutexes[mutex] =
		(struct saved_mutex){.word = 2, .owner = (uint32_t)owner, .users = 1, .kind = kind};
}

static struct sample sample_of(pid_t tid, int mutex)
{
	awaits[tid - A] = mutex;
	return saved_sample(&saved, tid, mutex, ++slices[tid - A]);
}

static void see(pid_t tid, int mutex)
{
	saved_deliver(&saved, sample_of(tid, mutex));
}

static void serve_later_samples(void)
{
	vec_each (need, &saved.resolver.needs) {
		assert_int_equal(need->kind, NEED_LATER_SAMPLE);
		*need->later = saved_sample(&saved, need->tid, awaits[need->tid - A],
					    slices[need->tid - A]);
	}
}

// The name of the snapshot's first finding, or "none".
static const char *verdict(void)
{
	snapshot_release(snapshot);
	while (!(snapshot = resolve(&saved.resolver)))
		serve_later_samples();
	return snapshot->findings.count ? snapshot->findings.at->kind->name : "none";
}

static void next_pass(double seconds)
{
	resolver_begin_pass(&saved.resolver, saved.resolver.now + seconds);
	saved.resolver.run_began = saved.resolver.now;
}

static void see_cycle(void)
{
	hold(0, A, PLAIN_MUTEX);
	hold(1, B, PLAIN_MUTEX);
	see(A, 1);
	see(B, 0);
}

static void a_cycle_needs_a_later_sample_of_each_member(void **state)
{
	(void)state;
	see_cycle();
	assert_null(resolve(&saved.resolver));
	assert_int_equal(saved.resolver.needs.count, 2);
	serve_later_samples();
	assert_string_equal(verdict(), "deadlock");
	assert_int_equal(snapshot->findings.at->actors.count, 2);
	assert_false(saved.resolver.unproven);
}

static void a_member_that_ran_meanwhile_spoils_the_proof(void **state)
{
	(void)state;
	see_cycle();
	slices[B - A]++;
	assert_string_equal(verdict(), "none");
	assert_true(saved.resolver.unproven);
}

static void a_member_that_is_woken_but_has_not_run_spoils_the_proof(void **state)
{
	(void)state;
	see_cycle();
	awaits[B - A] = RUNS;
	assert_string_equal(verdict(), "none");
}

static void a_new_sample_discards_what_was_built_on_the_old(void **state)
{
	(void)state;
	hold(0, B, ERRORCHECK_MUTEX);
	hold(1, C, ERRORCHECK_MUTEX);
	see(A, 0);
	see(C, RUNS);
	// A gets the lock, and is next seen asleep elsewhere, where it stays.
	hold(0, A, ERRORCHECK_MUTEX);
	assert_null(resolve(&saved.resolver));
	see(A, 1);
	assert_string_equal(verdict(), "none");
	assert_int_equal(snapshot->actors.at[0]->waits_for->address, saved_mutex_address(1));
}

static void a_waiter_that_has_since_got_the_lock_is_taking_it(void **state)
{
	(void)state;
	hold(0, B, ERRORCHECK_MUTEX);
	see(A, 0);
	hold(0, A, ERRORCHECK_MUTEX);
	slices[0]++;
	assert_string_equal(verdict(), "none");
	assert_null(snapshot->actors.at[0]->waits_for);
}

static void a_proof_needs_samples_on_both_sides_of_the_readings(void **state)
{
	(void)state;
	struct sample before = saved_sample(&saved, A, 0, 7);
	uint64_t first = moment_next(), last = moment_next();
	struct sample after = saved_sample(&saved, A, 0, 7), other = saved_sample(&saved, B, 0, 7);
	assert_true(samples_prove_wait(&before, &after, first, last));
	assert_false(samples_prove_wait(&before, &before, first, last));
	assert_false(samples_prove_wait(&after, &after, first, last));
	assert_false(samples_prove_wait(&before, &other, first, last));
	before.stopped = true; // we woke it, and it may have gone anywhere
	assert_false(samples_prove_wait(&before, &after, first, last));
}

static void held_threads_need_no_later_sample(void **state)
{
	(void)state;
	hold(0, A, PLAIN_MUTEX);
	hold(1, B, PLAIN_MUTEX);
	for (pid_t tid = A; tid <= B; tid++) {
		struct sample sample = sample_of(tid, tid == A);
		sample.held = true;
		saved_deliver(&saved, sample);
	}
	snapshot = resolve(&saved.resolver);
	assert_true(snapshot && snapshot_has_hang(snapshot));
}

static void waiting_for_ones_own_mutex_must_last_if_another_may_release_it(void **state)
{
	(void)state;
	hold(0, A, PLAIN_MUTEX);
	see(A, 0);
	assert_string_equal(verdict(), "none");
	assert_true(saved.resolver.too_young > 0);
	next_pass(SETTLE_S);
	assert_string_equal(verdict(), "deadlock");
}

static void a_baton_that_keeps_coming_back_is_no_deadlock(void **state)
{
	(void)state;
	hold(0, A, PLAIN_MUTEX);
	for (int pass = 0; pass < 4; pass++, next_pass(SETTLE_S)) {
		see(A, 0);
		assert_string_equal(verdict(), "none");
	}
	// Every pass agrees, so it asks for the lock to be polled, which sees it free.
	const struct need *need = saved.resolver.needs.at;
	assert_int_equal(need->kind, NEED_POLL);
	assert_true(poll_take_image(need->poll, (uint8_t[MAX_LOCK_IMAGE]){0}));
	assert_false(poll_finish(&saved.resolver, need->poll, (struct poll_outcome){0}));
}

static void a_waiter_that_signals_wake_is_deadlocked_once_a_poll_sees_no_change(void **state)
{
	(void)state;
	hold(0, A, PLAIN_MUTEX);
	see(A, 0);
	assert_string_equal(verdict(), "none");
	next_pass(SETTLE_S);
	see(A, 0);
	assert_string_equal(verdict(), "none");
	assert_true(poll_finish(&saved.resolver, saved.resolver.needs.at->poll,
				(struct poll_outcome){0}));
	resolver_begin_pass(&saved.resolver, saved.resolver.now + SETTLE_S);
	see(A, 0);
	assert_string_equal(verdict(), "deadlock");
}

static void an_orphan_counts_at_once_only_if_its_owner_must_release_it(void **state)
{
	(void)state;
	hold(0, DEAD, ERRORCHECK_MUTEX);
	see(A, 0);
	assert_string_equal(verdict(), "orphaned");
	next_pass(0.01);
	hold(1, DEAD, PLAIN_MUTEX);
	see(A, 1);
	assert_string_equal(verdict(), "none");
	next_pass(SETTLE_S + 0.01);
	assert_string_equal(verdict(), "orphaned");
}

static void an_owner_that_only_the_host_knows_is_alive(void **state)
{
	(void)state;
	saved_host_add_process(&saved.host, DEAD, 1, "Tgid:\t100\n");
	hold(0, DEAD, ERRORCHECK_MUTEX);
	see(A, 0);
	assert_string_equal(verdict(), "none");
	assert_int_equal(snapshot->locks.at[0]->holders.at->tid, DEAD);
}

static void a_thread_that_exited_is_remembered_with_its_stack(void **state)
{
	(void)state;
	hold(0, B, ERRORCHECK_MUTEX);
	hold(1, A, ERRORCHECK_MUTEX);
	see(B, 1);
	struct sample exit = sample_of(B, RUNS);
	exit.missing = MISSING_EXITED;
	saved_deliver(&saved, exit);
	see(A, 0);
	assert_string_equal(verdict(), "orphaned");
	assert_int_equal(snapshot->locks.at[0]->holders.at->last_stack->count, 1);
}

static void a_stall_takes_the_settle_time_with_one_holder(void **state)
{
	(void)state;
	hold(0, B, PLAIN_MUTEX);
	see(A, 0);
	see(B, RUNS);
	see(C, RUNS);
	assert_string_equal(verdict(), "none");
	next_pass(SETTLE_S);
	hold(0, C, PLAIN_MUTEX);
	assert_string_equal(verdict(), "none");
	next_pass(SETTLE_S);
	assert_string_equal(verdict(), "stall");
	assert_int_equal(snapshot->findings.at->root->id, C);
}

static void what_a_sample_lacks_is_asked_for_a_bounded_number_of_times(void **state)
{
	(void)state;
	saved.process.may_stop = true;
	int asked[NEED_STOP + 1] = {0};
	for (int round = 0; round < 100 && !snapshot; round++) {
		struct sample sample = sample_of(A, RUNS);
		sample.torn = true;
		saved_deliver(&saved, sample);
		snapshot = resolve(&saved.resolver);
		vec_each (need, &saved.resolver.needs)
			asked[need->kind]++;
	}
	assert_non_null(snapshot);
	assert_in_range(asked[NEED_AGAIN], 1, 8);
	assert_in_range(asked[NEED_STOP], 1, 8);
	assert_non_null(snapshot->actors.at[0]->stack->cut);
}

static void see_self_wait(void)
{
	hold(0, A, PLAIN_MUTEX);
	see(A, 0);
	see(B, RUNS);
}

static void time_for_which_we_held_the_threads_is_no_evidence(void **state)
{
	(void)state;
	see_self_wait();
	assert_string_equal(verdict(), "none");
	saved.resolver.held_at = saved.resolver.now;
	resolver_end_hold(&saved.resolver, saved.resolver.now + 1);
	next_pass(1.01);
	assert_string_equal(verdict(), "none");
	next_pass(SETTLE_S);
	assert_string_equal(verdict(), "deadlock");
}

static void a_hold_puts_off_the_time_when_a_wait_will_be_old_enough(void **state)
{
	(void)state;
	see_self_wait();
	saved.resolver.held_at = saved.resolver.now;
	assert_string_equal(verdict(), "none");
	resolver_end_hold(&saved.resolver, saved.resolver.now + 1);
	next_pass(saved.resolver.too_young - saved.resolver.now + 1e-6);
	assert_string_equal(verdict(), "deadlock");
}

static void a_loop_that_retries_a_call_still_waits_while_it_tries(void **state)
{
	(void)state;
	hold(0, B, PLAIN_MUTEX);
	see(A, 0);
	struct task *task = process_task(&saved.process.state, A);
	task->wait.address = 0; // as for a file lock
	task->wait.polling = true;
	task->age.seen_at = task->age.since;
	task->age.seen_run_ns = task->sample.counters.run_ns;
	struct wait_age began = task->age;
	struct sample sample = sample_following(&task->sample, began.since + 0.1);
	sample.continues = false;
	sample.state = THREAD_UNINTERRUPTIBLE;
	sample.call = (struct syscall_state){.id = CALL_OTHER};
	next_pass(0.1);
	saved_deliver(&saved, sample);
	task = process_task(&saved.process.state, A);
	assert_non_null(task->wait.family);
	assert_true(task->age.since == began.since);
}

static void freeze(bool frozen)
{
	saved_host_put(&saved.host, "0::/paused\n", "/proc/%d/cgroup", SAVED_PID);
	saved_host_put(&saved.host, frozen ? "frozen 1\n" : "frozen 0\n",
		       "/sys/fs/cgroup/paused/cgroup.events");
}

// As when a thread has unlocked it, and has yet to wake the waiter.
static void see_sleeper_on_free_mutex(void)
{
	hold(0, B, PLAIN_MUTEX);
	see(A, 0);
	saved.mutexes[0] = (struct saved_mutex){0};
	assert_string_equal(verdict(), "none");
}

static void a_freeze_is_noticed_within_a_short_settle_time(void **state)
{
	(void)state;
	saved.resolver.options.settle_s = 0.02;
	see_sleeper_on_free_mutex();
	freeze(true);
	next_pass(0.03);
	see(B, RUNS); // as one that was frozen in its own code seems to, at our stop
	assert_string_equal(verdict(), "stall");
	assert_string_equal(snapshot->actors.at[0]->doing, "frozen with its cgroup");
}

static void a_thaw_counts_from_the_next_pass(void **state)
{
	(void)state;
	see_sleeper_on_free_mutex();
	freeze(true);
	next_pass(SETTLE_S);
	assert_string_equal(verdict(), "stall");
	freeze(false);
	assert_string_equal(verdict(), "stall");
	next_pass(SETTLE_S);
	assert_string_equal(verdict(), "lost-wakeup"); // it should have run by now
}

// Returns whether the pass built no snapshot.
static bool is_carried_over(double seconds)
{
	next_pass(seconds);
	saved.resolver.may_carry = true;
	see(A, RUNS);
	verdict();
	return saved.resolver.built_at < saved.resolver.now;
}

static void a_profile_carries_its_snapshot_over_while_the_waiters_sleep_on(void **state)
{
	(void)state;
	saved.process.state.mapped_at = 0;
	hold(0, A, PLAIN_MUTEX);
	see(B, 0);
	assert_false(is_carried_over(0));
	assert_false(is_carried_over(0.01)); // the lock is not yet quiet
	assert_false(is_carried_over(1));
	assert_true(is_carried_over(0.01));
	assert_float_equal(snapshot->actors.at[1]->watched_s, 1.02, 1e-6);
	assert_ptr_equal(snapshot->actors.at[0]->stack,
			 process_task(&saved.process.state, A)->stack);

	struct snapshot *kept = snapshot_retain(snapshot);
	assert_false(is_carried_over(0.01));
	assert_float_equal(kept->actors.at[1]->watched_s, 1.02, 1e-6);
	snapshot_release(kept);

	see(B, RUNS);
	assert_false(is_carried_over(0.01));
	assert_int_equal(snapshot->locks.count, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_cycle_needs_a_later_sample_of_each_member),
		TEST(a_member_that_ran_meanwhile_spoils_the_proof),
		TEST(a_member_that_is_woken_but_has_not_run_spoils_the_proof),
		TEST(a_new_sample_discards_what_was_built_on_the_old),
		TEST(a_waiter_that_has_since_got_the_lock_is_taking_it),
		TEST(a_proof_needs_samples_on_both_sides_of_the_readings),
		TEST(held_threads_need_no_later_sample),
		TEST(waiting_for_ones_own_mutex_must_last_if_another_may_release_it),
		TEST(a_baton_that_keeps_coming_back_is_no_deadlock),
		TEST(a_waiter_that_signals_wake_is_deadlocked_once_a_poll_sees_no_change),
		TEST(an_orphan_counts_at_once_only_if_its_owner_must_release_it),
		TEST(an_owner_that_only_the_host_knows_is_alive),
		TEST(a_thread_that_exited_is_remembered_with_its_stack),
		TEST(a_stall_takes_the_settle_time_with_one_holder),
		TEST(time_for_which_we_held_the_threads_is_no_evidence),
		TEST(a_hold_puts_off_the_time_when_a_wait_will_be_old_enough),
		TEST(a_loop_that_retries_a_call_still_waits_while_it_tries),
		TEST(a_freeze_is_noticed_within_a_short_settle_time),
		TEST(a_thaw_counts_from_the_next_pass),
		TEST(a_profile_carries_its_snapshot_over_while_the_waiters_sleep_on),
		TEST(what_a_sample_lacks_is_asked_for_a_bounded_number_of_times),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
