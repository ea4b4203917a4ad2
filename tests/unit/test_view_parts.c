#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/findings.h"
#include "feed/feed.h"
#include "ui/view_parts.h"

static void names_are_shortened(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{"transfer", "transfer"},
		{"Cache<int, std::vector<int> >::put(int const&)", "Cache<>::put"},
		{"(anonymous namespace)::run(void (*)(int))", "run"},
		{"Log::operator<<(char const*)", "Log::operator<<"},
		{"Task::operator()(int)", "Task::operator()"},
		{"Handle::operator->()", "Handle::operator->"},
		{"main.(*Server).Serve", "main.(*Server).Serve"},
		{"(*", "(*"},
		{"(((", "((("},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct frame_text name = frame_short_name(&(struct frame){.function = cases[i][0]});
		assert_string_equal(name.text, cases[i][1]);
	}
}

// Each letter is a row's key. Capitals outrank the rest. Returns the selected one.
static char refill(struct table *table, const char *keys)
{
	table->rows.count = 0;
	for (size_t i = 0; keys[i]; i++)
		vec_push(
			&table->rows,
			(struct row){.key = (uint64_t)keys[i], .rank = keys[i] >= 'a', .order = i});
	table_arrange(table);
	return (char)table_selection(table)->key;
}

static void selection_follows_its_key(void **state)
{
	(void)state;
	struct table table = {0};
	assert_int_equal(refill(&table, "ab"), 'a');
	assert_int_equal(refill(&table, "ba"), 'a');
	assert_int_equal(refill(&table, "baD"), 'D');
	table_move(&table, 100);
	assert_int_equal(refill(&table, "abE"), 'a');
	assert_int_equal(refill(&table, "b"), 'b');
	assert_int_equal(refill(&table, "bca"), 'a');
	table_deinit(&table);
}

static void held_rows_keep_their_places(void **state)
{
	(void)state;
	struct table table = {0};
	refill(&table, "abc");
	table.held = true;
	refill(&table, "dca");
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(table.rows.at[i].key, "acd"[i]);
	table.held = false;
	refill(&table, "dca");
	assert_int_equal(table.rows.at[0].key, 'd');
	table_deinit(&table);
}

static bool has_news(const struct feed *feed)
{
	return poll(&(struct pollfd){feed_descriptor(feed), POLLIN, 0}, 1, 0) == 1;
}

static void feed_remembers_a_hang_that_was_never_read(void **state)
{
	(void)state;
	struct feed *feed;
	assert_null(feed_create(&feed));
	assert_false(has_news(feed));

	struct snapshot *hung = snapshot_create(), *healthy = snapshot_create();
	vec_push(&hung->findings, (struct finding){.kind = &finding_deadlock});
	feed_publish(feed, (struct feed_item){.snapshot = hung});
	feed_publish(feed, (struct feed_item){.snapshot = healthy});
	feed_end(feed, FEED_EXITED);
	assert_true(has_news(feed));

	struct feed_update update = feed_take(feed);
	assert_ptr_equal(update.item.snapshot, healthy);
	assert_true(update.hang_seen);
	assert_int_equal(update.state, FEED_EXITED);
	assert_false(has_news(feed));
	snapshot_release(update.item.snapshot);
	feed_destroy(feed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_shortened),
		cmocka_unit_test(selection_follows_its_key),
		cmocka_unit_test(held_rows_keep_their_places),
		cmocka_unit_test(feed_remembers_a_hang_that_was_never_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
