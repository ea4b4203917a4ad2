// A waiter or holder need not be a kernel thread.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "analysis/findings.h"
#include "base/intern.h"
#include "base/text.h"
#include "report/report.h"
#include "scenes.h"
#include "store/recording.h"
#include "store/snapshot_json.h"

static void write_text(FILE *out, const struct snapshot *snapshot)
{
	report_text(out, snapshot, (struct text_style){0});
}

static void assert_renders(void (*write)(FILE *, const struct snapshot *),
			   const struct snapshot *snapshot, const char *words)
{
	AUTO_FREE char *text = scene_render(write, snapshot);
	if (!strstr(text, words))
		fail_msg("no \"%s\" in:\n%s", words, text);
}

// A thread and a goroutine each hold the lock that the other wants.
static struct snapshot *mixed_cycle(void)
{
	struct snapshot *snapshot = scene_create();
	struct actor *thread = scene_thread(snapshot, "teller", "transfer");
	struct actor *goroutine = snapshot_add_actor(snapshot, "goroutine", 100, 7, thread->stack);
	struct lock *ledger = scene_lock(snapshot, &kind_mutex, "ledger");
	struct lock *queue = scene_lock(snapshot, &kind_mutex, "queue");
	goroutine->state = THREAD_PARKED;
	thread->steady = goroutine->steady = true;
	scene_hold(ledger, thread);
	scene_hold(queue, goroutine);
	lock_add_waiter(queue, thread);
	lock_add_waiter(ledger, goroutine);
	snapshot_arrange(snapshot);
	find_hangs(snapshot, 0);
	return snapshot;
}

static void a_cycle_through_a_goroutine_is_found_and_shown(void **state)
{
	(void)state;
	struct snapshot *snapshot = mixed_cycle();
	assert_int_equal(snapshot->findings.count, 1);
	assert_true(snapshot_has_hang(snapshot));
	assert_int_equal(snapshot->findings.at->actors.count, 2);
	assert_string_equal(snapshot->findings.at->summary,
			    "Thread 101 (teller) waits for queue, held by goroutine 7, which waits "
			    "for ledger, held by thread 101.");
	assert_renders(write_text, snapshot, "  goroutine 7 holds queue and\n");
	assert_renders(write_text, snapshot, "has 1 thread: 1 waiting for a lock.");
	assert_renders(report_dot, snapshot, "t1 [label=\"goroutine 7\\n");
	assert_renders(report_dot, snapshot, "t1 -> l1 [label=\" waits \", color");
	assert_renders(report_dot, snapshot, "l0 -> t1 [label=\" held by \", color");
	snapshot_release(snapshot);
}

static void a_saved_goroutine_keeps_its_place_in_a_cycle(void **state)
{
	(void)state;
	struct snapshot *snapshot = mixed_cycle(), *reread = NULL;
	FILE *file = tmpfile();
	assert_non_null(file);
	snapshot_write_json(file, snapshot);
	assert_int_equal(fseek(file, 0, SEEK_SET), 0);
	assert_null(snapshot_read_json(fileno(file), "file", &reread));
	assert_int_equal(snapshot_count_threads(reread), 1);
	AUTO_FREE char *text = scene_render(write_text, snapshot);
	assert_renders(write_text, reread, text);
	AUTO_FREE char *json = scene_render(snapshot_write_json, snapshot);
	assert_renders(snapshot_write_json, reread, json);
	assert_non_null(strstr(json, "\"threads\": [101]"));
	assert_true(snapshot_has_hang(reread));
	fclose(file);
	snapshot_release(reread);
	snapshot_release(snapshot);
}

static void a_recorded_goroutine_keeps_its_frames_and_its_place(void **state)
{
	(void)state;
	struct snapshot *snapshot = mixed_cycle();
	struct actor *goroutine = snapshot->actors.at[1];
	struct frame frames[] = {{.function = intern("main.pay"), .language = LANGUAGE_GO},
				 {.function = intern("evaluate"), .interpreter = true}};
	stack_release(goroutine->stack);
	goroutine->stack = stack_create(frames, ARRAY_SIZE(frames), NULL);
	goroutine->runtime = "go";
	goroutine->on_tid = 101;

	FILE *file = tmpfile();
	struct recorder *recorder;
	assert_non_null(file);
	assert_null(recorder_create(fileno(file), "file", &(struct recording_info){.rate_hz = 1},
				    &recorder));
	assert_null(recorder_add(recorder, snapshot, 1));
	assert_null(recorder_finish(recorder));
	AUTO_FREE char *path = format_string("/dev/fd/%d", fileno(file));
	struct recording *recording;
	struct recorded_sample sample;
	assert_null(recording_open(path, &recording));
	assert_null(recording_next(recording, &sample));
	AUTO_FREE char *json = scene_render(snapshot_write_json, snapshot);
	assert_renders(snapshot_write_json, sample.snapshot, strstr(json, "\"findings\""));
	assert_renders(snapshot_write_json, sample.snapshot, "\"language\": \"go\"");
	AUTO_FREE char *text = scene_render(write_text, sample.snapshot);
	assert_non_null(strstr(text, "#0  main.pay"));
	assert_null(strstr(text, "evaluate"));
	recording_close(recording);
	fclose(file);
	snapshot_release(snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cycle_through_a_goroutine_is_found_and_shown),
		cmocka_unit_test(a_saved_goroutine_keeps_its_place_in_a_cycle),
		cmocka_unit_test(a_recorded_goroutine_keeps_its_frames_and_its_place),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
