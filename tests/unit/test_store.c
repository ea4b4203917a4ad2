#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "report/report.h"
#include "scenes.h"
#include "store/snapshot_json.h"

static struct error *read_text(const char *text, size_t size, struct snapshot **ret)
{
	AUTO_CLOSE int fd = memfd_create("snapshot", 0);
	assert_int_equal(pwrite(fd, text, size, 0), size);
	return snapshot_read_json(fd, "hang.json", ret);
}

static char *everything_as(void (*write)(FILE *, const struct snapshot *))
{
	struct snapshot *snapshot = scene_everything();
	char *text = scene_render(write, snapshot);
	snapshot_release(snapshot);
	return text;
}

static void write_text(FILE *out, const struct snapshot *snapshot)
{
	report_text(out, snapshot, (struct text_style){0});
}

static void (*const writers[])(FILE *, const struct snapshot *) = {snapshot_write_json, write_text,
								   report_dot};

static void a_saved_snapshot_renders_as_before(void **state)
{
	(void)state;
	AUTO_FREE char *json = everything_as(snapshot_write_json);
	struct snapshot *loaded;
	assert_null(read_text(json, strlen(json), &loaded));
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		AUTO_FREE char *before = everything_as(writers[i]);
		AUTO_FREE char *after = scene_render(writers[i], loaded);
		assert_string_equal(after, before);
	}
	snapshot_release(loaded);
}

static void stacks_with_the_same_pcs_keep_their_own_lines(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	scene_thread(snapshot, "a", "work");
	scene_thread(snapshot, "b", "work");
	scene_thread(snapshot, "c", "work")->stack->frames[1].line = 999;
	AUTO_FREE char *json = scene_render(snapshot_write_json, snapshot);
	assert_non_null(strstr(json, "\"line\": 999"));
	snapshot_release(snapshot);
}

static void damage_is_named(void **state)
{
	(void)state;
	static const struct {
		const char *old, *new, *message;
	} cases[] = {
		{"lockwatch-snapshot", "other", "is not a snapshot"},
		{"\"version\": 1", "\"version\": 2", "newer lockwatch"},
		{"\"findings\"", "\"lost\"", "\"findings\" is missing"},
		{"\"threads\": [101", "\"threads\": [5", "findings[0], \"threads\" names thread 5"},
		{"\"root\": 111", "\"root\": 5", "\"root\" names thread 5"},
		{"\"locks\": [\"L2\"", "\"locks\": [\"L99\"", "names lock L99"},
		{"\"mutex\": \"L", "\"mutex\": \"X", "\"mutex\" names lock X"},
		{"\"id\": \"L2\"", "\"id\": \"L1\"", "lock L1 is listed twice"},
		{"\"tid\": 102, \"ns", "\"tid\": 101, \"ns", "thread 101 is listed twice"},
		{"{\"pid\": 200, \"name", "{\"pid\": 201, \"name", "names process 200"},
		{"{\"tid\": 103}", "{\"tid\": 101}", "thread 101 is a waiter twice"},
		{"\"waits_for\": \"L1\"", "\"waits_for\": \"L2\"", "\"waits_for\" disagrees"},
		{"\"holds\": [\"L2\"]", "\"holds\": [\"L1\"]", "\"holds\" disagrees"},
		{"\"frame\": 2", "\"frame\": 3", "no such frame"},
		{"\"line\": 8", "\"line\": 1e30", "\"line\" must be a whole number"},
		{"\"0x4040\"", "16448", "\"address\" must be a string like"},
		{"\"deadlock\"", "\"livelock\"", "\"kind\" is \"livelock\""},
		{"\"host\": ", "\"host\" ", "damaged at line 2"},
	};
	AUTO_FREE char *json = everything_as(snapshot_write_json);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *at = strstr(json, cases[i].old);
		assert_non_null(at);
		AUTO_FREE char *damaged = format_string("%.*s%s%s", (int)(at - json), json,
							cases[i].new, at + strlen(cases[i].old));
		struct snapshot *snapshot;
		struct error *error = read_text(damaged, strlen(damaged), &snapshot);
		if (!error || !strstr(error->message, cases[i].message))
			fail_msg("wanted %s, got %s", cases[i].message,
				 error ? error->message : "none");
		error_destroy(error);
	}
}

// Digits carry the references and indexes. The sanitizers give this test most of its force.
static void whatever_is_accepted_can_be_rendered(void **state)
{
	(void)state;
	AUTO_FREE char *json = everything_as(snapshot_write_json);
	size_t accepted = 0, refused = 0;
	for (char *at = json; (at = strpbrk(at, "123456789")); at++) {
		struct snapshot *snapshot;
		(*at)--;
		struct error *error = read_text(json, strlen(json), &snapshot);
		(*at)++;
		if (error) {
			error_destroy(error);
			refused++;
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
			free(scene_render(writers[i], snapshot));
		snapshot_release(snapshot);
		accepted++;
	}
	assert_true(accepted > 100 && refused > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_saved_snapshot_renders_as_before),
		cmocka_unit_test(stacks_with_the_same_pcs_keep_their_own_lines),
		cmocka_unit_test(damage_is_named),
		cmocka_unit_test(whatever_is_accepted_can_be_rendered),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
