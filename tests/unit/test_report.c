#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "report/report.h"
#include "scenes.h"

enum { TWO_PAGES = 132 };

static void write_text(FILE *out, const struct snapshot *snapshot)
{
	report_text(out, snapshot, (struct text_style){0});
}

static void write_full(FILE *out, const struct snapshot *snapshot)
{
	report_text(out, snapshot, (struct text_style){.full = true});
}

// Renders the snapshot, and releases it.
static char *finish(void (*write)(FILE *, const struct snapshot *), struct snapshot *snapshot)
{
	snapshot_arrange(snapshot);
	char *text = scene_render(write, snapshot);
	snapshot_release(snapshot);
	return text;
}

static size_t occurrences(const char *text, const char *part)
{
	size_t count = 0;
	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void assert_says(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no \"%s\" in:\n%s", part, text);
}

static void a_deadlock_leads_member_by_member(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	scene_cycle(snapshot, 2);
	AUTO_FREE char *text = finish(write_text, snapshot);
	static const char verdict[] =
		"DEADLOCK: Tellers wait in a ring.\n"
		"  101 (teller-0) holds accounts[0] and\n"
		"      is waiting for mutex accounts[1], held by 102 (teller-1)\n"
		"      in transfer (bank.c:8), parked for 3h 12m\n";
	assert_memory_equal(text, verdict, strlen(verdict));
	assert_int_equal(occurrences(text, "#1  transfer"), 1);
}

static void every_field_has_its_words(void **state)
{
	(void)state;
	static const char *const parts[] = {
		"[inferred: it unlocks next]",
		"6 more threads are queued behind",
		"Root: 111 (reader) [ns tid 7] of pid 200 holds table and is blocked reading fd 0",
		"gone, last seen in leave_early",
		"901 of pid 900, which is outside this snapshot",
		"#2  teller (bank.c:6)\n        - holds accounts[1] [inferred]",
		"stack cut short: no unwind table",
		"spinning on rwlock table with a timeout",
		"on condvar has_work with mutex pool",
		"(audit), reached through a wait",
		"real-time priority 50",
		"Warnings\n  audit has no symbols\n",
	};
	AUTO_FREE char *text = finish(write_text, scene_everything());
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		assert_says(text, parts[i]);
}

static struct snapshot *idle_pool(void)
{
	struct snapshot *snapshot = scene_create();
	for (int i = 0; i < 2000; i++)
		lock_add_waiter(scene_lock(snapshot, &kind_condvar, NULL),
				scene_thread(snapshot, "worker", "take_job"));
	return snapshot;
}

static struct snapshot *one_hoarder(void)
{
	struct snapshot *snapshot = scene_create();
	struct actor *root = scene_thread(snapshot, "hoarder", "nap");
	for (int i = 0; i < 2000; i++) {
		struct finding finding = {.kind = &finding_stall, .root = root};
		vec_push(&finding.locks, scene_lock(snapshot, &kind_mutex, NULL));
		vec_push(&finding.actors, scene_thread(snapshot, "worker", "enter"));
		scene_hold(finding.locks.at[0], root)->frame = 1;
		lock_add_waiter(finding.locks.at[0], finding.actors.at[0]);
		vec_push(&snapshot->findings, finding);
	}
	return snapshot;
}

static struct snapshot *long_cycle(void)
{
	struct snapshot *snapshot = scene_create();
	scene_cycle(snapshot, 500);
	return snapshot;
}

static struct snapshot *many_cycles(void)
{
	struct snapshot *snapshot = scene_create();
	for (int i = 0; i < 1000; i++)
		scene_cycle(snapshot, 2);
	return snapshot;
}

static struct snapshot *many_readers(void)
{
	struct snapshot *snapshot = scene_create();
	struct lock *lock = scene_lock(snapshot, &kind_rwlock, "table");
	lock_add_waiter(lock, scene_thread(snapshot, "writer", "store"));
	for (int i = 0; i < 2000; i++)
		scene_hold(lock, scene_thread(snapshot, "reader", "load"))->mode = MODE_SHARED;
	return snapshot;
}

static struct snapshot *nothing_alike(void)
{
	struct snapshot *snapshot = scene_create();
	for (int i = 0; i < 2000; i++) {
		AUTO_FREE char *functions = format_string("step%d main", i);
		lock_add_waiter(scene_lock(snapshot, &kind_mutex, NULL),
				scene_thread(snapshot, "worker", functions));
	}
	return snapshot;
}

static void crowds_are_folded_and_counted(void **state)
{
	(void)state;
	static const struct {
		struct snapshot *(*build)(void);
		const char *text, *graph;
	} crowds[] = {
		{idle_pool, "2000 threads on 2000 condvars in take_job", "2000 condvars"},
		{one_hoarder, "1998 more stalls in the same code", "1998 mutexes"},
		{long_cycle, "497 more threads, each waiting for the next", "497 mutexes"},
		{many_cycles, "998 more deadlocks in the same code", "1996 threads"},
		{many_readers, "and 1999 more like it", "2000 threads"},
		{nothing_alike, "1986 more, with 1986 waiters", "1976 other locks"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(crowds); i++) {
		AUTO_FREE char *text = finish(write_text, crowds[i].build());
		AUTO_FREE char *graph = finish(report_dot, crowds[i].build());
		assert_says(text, crowds[i].text);
		assert_says(graph, crowds[i].graph);
		assert_in_range(occurrences(text, "\n"), 1, TWO_PAGES);
		assert_in_range(occurrences(graph, "\n"), 1, TWO_PAGES);
	}
}

static void full_text_leaves_nobody_out(void **state)
{
	(void)state;
	AUTO_FREE char *text = finish(write_full, long_cycle());
	assert_int_equal(occurrences(text, ", held by "), 500);
	assert_null(strstr(text, "..."));
}

// The waiter's lock is held by a thread that waits for the root's.
static struct snapshot *stall_with_a_link(const char *link_waits_for)
{
	struct snapshot *snapshot = scene_create();
	struct finding finding = {.kind = &finding_stall};
	struct actor *link = scene_thread(snapshot, "link", "relay");
	struct lock *inner = scene_lock(snapshot, &kind_mutex, link_waits_for);
	struct lock *outer = scene_lock(snapshot, &kind_mutex, "mutex in approach (bank.c:8)");
	finding.root = scene_thread(snapshot, "root", "nap");
	vec_push(&finding.locks, outer);
	vec_push(&finding.actors, scene_thread(snapshot, "waiter", "approach"));
	lock_add_waiter(outer, finding.actors.at[0]);
	scene_hold(outer, link);
	lock_add_waiter(inner, link);
	scene_hold(inner, finding.root);
	vec_push(&snapshot->findings, finding);
	return snapshot;
}

static void a_wait_says_its_place_once(void **state)
{
	(void)state;
	struct snapshot *snapshot = stall_with_a_link("mutex in relay (bank.c:5)");
	lock_add_waiter(scene_lock(snapshot, &kind_condvar, "Gate::open in rest (bank.c:4)"),
			scene_thread(snapshot, "idler", "rest"));
	AUTO_FREE char *text = finish(write_text, snapshot);
	assert_says(text, "waiting for mutex in approach (bank.c:8)\n      parked for 3h 12m\n");
	assert_says(text, "which is waiting for mutex in relay (bank.c:5)\n");
	assert_says(text, "on condvar Gate::open in rest (bank.c:4)\n");

	AUTO_FREE char *other = finish(write_text, stall_with_a_link("mutex in far (bank.c:3)"));
	assert_says(other, "which is waiting for mutex in far (bank.c:3) in relay (bank.c:5)\n");
}

static void a_link_of_a_stall_keeps_its_stack_in_a_crowd(void **state)
{
	(void)state;
	struct snapshot *snapshot = stall_with_a_link("inner");
	char name[128] = "a_function_";
	for (size_t i = 0; i < 70; i++) {
		name[strlen(name)] = 'x'; // a line, and so a stack, of its own
		vec_push(&snapshot->findings.at->queued, scene_thread(snapshot, "queued", name));
	}
	scene_thread(snapshot, "bystander", "work");
	AUTO_FREE char *text = finish(write_text, snapshot);
	assert_says(text, "#1  relay");
	assert_says(text, "1 thread in work");
}

static void recursion_is_folded(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	scene_thread(snapshot, "parser", "leaf a b a b a b a b a b main");
	AUTO_FREE char *text = finish(write_text, snapshot);
	assert_says(text, "No hang found.\nProcess 100 (bank) has 1 thread: 1 asleep");
	assert_says(text,
		    "#3  b (bank.c:1)\n        ... the 2 frames above, 4 more times\n    #12 main");
}

static void a_holder_is_not_merged_with_bystanders(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	scene_thread(snapshot, "bystander", "work");
	struct actor *holder = scene_thread(snapshot, "holder", "work");
	scene_hold(scene_lock(snapshot, &kind_mutex, "m"), holder)->frame = 1;
	AUTO_FREE char *text = finish(write_text, snapshot);
	assert_says(text, "Stacks\n  102 (holder) is");
	assert_int_equal(occurrences(text, "#1  work"), 2);
	assert_int_equal(occurrences(text, "- holds m"), 1);
}

static struct snapshot *odd_names(void)
{
	struct snapshot *snapshot = scene_create();
	struct finding *finding = scene_cycle(snapshot, 1);
	finding->summary = finding->actors.at[0]->name = finding->locks.at[0]->name =
		snapshot->processes.at->name = "\033[2J\"];\\N&lt;";
	return snapshot;
}

static void names_stay_text(void **state)
{
	(void)state;
	AUTO_FREE char *text = finish(write_text, odd_names());
	AUTO_FREE char *graph = finish(report_dot, odd_names());
	assert_null(strchr(text, '\033'));
	assert_null(strchr(graph, '\033'));
	assert_says(text, "held by itself");
	assert_says(graph, "\\\\x1b[2J\\\"];\\\\N&amp;lt;");
}

static void only_the_cycle_is_marked_in_the_graph(void **state)
{
	(void)state;
	AUTO_FREE char *graph = finish(report_dot, scene_everything());
	assert_int_equal(occurrences(graph, "penwidth"), 8); // two threads, two locks, four edges
	assert_says(graph, "held by (inferred) \", style=dashed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_deadlock_leads_member_by_member),
		cmocka_unit_test(every_field_has_its_words),
		cmocka_unit_test(crowds_are_folded_and_counted),
		cmocka_unit_test(full_text_leaves_nobody_out),
		cmocka_unit_test(a_wait_says_its_place_once),
		cmocka_unit_test(a_link_of_a_stall_keeps_its_stack_in_a_crowd),
		cmocka_unit_test(recursion_is_folded),
		cmocka_unit_test(a_holder_is_not_merged_with_bystanders),
		cmocka_unit_test(names_stay_text),
		cmocka_unit_test(only_the_cycle_is_marked_in_the_graph),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
