#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "profile/trends.h"
#include "scenes.h"
#include "ui/detail_source.h"
#include "ui/view.h"

// The first column, a line for each row. Every cell and every row's detail is made on the way.
static char *listing(const struct view *view, const struct scene *scene)
{
	struct table table = view->table;
	view->list(scene, &table);
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	vec_each (row, &table.rows) {
		struct detail detail = {.snapshot = scene->snapshot};
		view->describe(row->item, &detail);
		assert_non_null(detail.title);
		detail_clear(&detail);
		for (size_t i = 1; i < table.column_count; i++)
			table.cell(row->item, i);
		fprintf(out, "%s\n", table.cell(row->item, 0).text);
	}
	fclose(out);
	table_deinit(&table);
	return text;
}

static char *tree_of(struct snapshot *snapshot)
{
	struct trends *trends = trends_of(snapshot);
	char *text = listing(&tree_view, &(struct scene){.snapshot = snapshot, .trends = trends});
	trends_release(trends);
	snapshot_release(snapshot);
	return text;
}

static void a_cycle_is_closed_and_like_waiters_are_folded(void **state)
{
	(void)state;
	for (size_t confirmed = 0; confirmed < 2; confirmed++) {
		struct snapshot *snapshot = scene_create();
		scene_cycle(snapshot, 3);
		struct lock *lock = snapshot->actors.at[0]->holds.at[0];
		for (int i = 0; i < 4; i++)
			lock_add_waiter(lock, scene_thread(snapshot, "client", "ask main"));
		if (!confirmed)
			snapshot->findings.at->kind = &finding_stall;
		AUTO_FREE char *text = tree_of(snapshot);
		assert_string_equal(text, ",> 101 (teller-0)\n"
					  "|  `- 4 threads\n"
					  "|> 103 (teller-2)\n"
					  "|> 102 (teller-1)\n"
					  "`- back to 101\n");
	}
}

static void long_cycles_and_chains_stay_narrow(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_create();
	scene_cycle(snapshot, 500);
	struct actor *holder = scene_thread(snapshot, "root", "nap main");
	for (int i = 0; i < 500; i++) {
		struct lock *lock = scene_lock(snapshot, &kind_mutex, "link");
		scene_hold(lock, holder);
		holder = scene_thread(snapshot, "link", "pull main");
		lock_add_waiter(lock, holder);
	}
	AUTO_FREE char *text = tree_of(snapshot);
	assert_non_null(strstr(text, "|> 102 (teller-1)\n`- back to 101\n601 (root)\n`- 602 "));
	assert_non_null(strstr(text, "\n               [500] 1101 (link)\n"));
}

static void every_view_and_option_lists_a_single_snapshot(void **state)
{
	(void)state;
	struct snapshot *snapshot = scene_everything();
	struct trends *trends = trends_of(snapshot);
	struct scene scene = {.snapshot = snapshot, .trends = trends};
	const struct view *views[] = {&locks_view, &threads_view, &tree_view};
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		AUTO_FREE char *text = listing(views[i], &scene);
		assert_non_null(strchr(text, '\n'));
	}
	for (size_t group = 0; group < blame_view.options[0].value_count; group++) {
		for (size_t metric = 0; metric < blame_view.options[1].value_count; metric++) {
			scene.choices[0] = group;
			scene.choices[1] = metric;
			AUTO_FREE char *text = listing(&blame_view, &scene);
			assert_true(metric > 1 || strchr(text, '\n'));
		}
	}
	trends_release(trends);
	snapshot_release(snapshot);
}

static void write_file(const char *path, const char *bytes, size_t size)
{
	FILE *file = fopen(path, "w");
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	fclose(file);
}

static bool excerpt_of(const char *file, int line, struct source_excerpt *ret)
{
	struct snapshot *snapshot = scene_create();
	bool found =
		source_excerpt(snapshot, false, &(struct frame){.file = file, .line = line}, ret);
	snapshot_release(snapshot);
	return found;
}

static void only_source_files_are_read(void **state)
{
	(void)state;
	char directory[] = "/tmp/lockwatch-source-XXXXXX";
	assert_int_equal(chdir(mkdtemp(directory)), 0);
	umask(022); // root reads as nobody
	assert_int_equal(chmod(".", 0755), 0);
	static const char code[] = "one\r\n\ttwo\r\n\t\tthree\r\n\tfour";
	write_file("good.c", code, strlen(code));
	write_file("notes", code, strlen(code));
	write_file("binary.c", "a\0b\n", 4);
	write_file("huge.c", code, strlen(code));
	assert_int_equal(truncate("huge.c", SOURCE_MAX_BYTES + 1), 0);
	assert_int_equal(symlink("notes", "link.c"), 0);
	assert_int_equal(mkfifo("fifo.c", 0600), 0);

	struct source_excerpt excerpt;
	assert_true(excerpt_of("good.c", 4, &excerpt));
	assert_int_equal(excerpt.first_line, 2);
	assert_int_equal(excerpt.count, 3);
	assert_string_equal(excerpt.lines[1], "    three");
	assert_string_equal(excerpt.lines[2], "four");
	assert_false(excerpt_of("good.c", 5, &excerpt));
	assert_false(excerpt_of("missing.c", 1, &excerpt));
	const char *refused[] = {"link.c", "notes", "binary.c", "huge.c", "fifo.c"};
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		assert_false(excerpt_of(refused[i], 1, &excerpt));
		unlink(refused[i]);
	}
	unlink("good.c");
	assert_int_equal(chdir("/"), 0);
	assert_int_equal(rmdir(directory), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cycle_is_closed_and_like_waiters_are_folded),
		cmocka_unit_test(long_cycles_and_chains_stay_narrow),
		cmocka_unit_test(every_view_and_option_lists_a_single_snapshot),
		cmocka_unit_test(only_source_files_are_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
