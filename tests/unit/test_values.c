#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cli/values.h"

static void times_are_read_as_typed(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		double seconds;
	} cases[] = {{"250ms", 0.25}, {"10s", 10},   {"5m", 300},      {"2", 2},
		     {"0", 0},	      {".5", 0.5},   {" 1.5 S ", 1.5}, {"1m30s", 90},
		     {"2h", 7200},    {"3 min", 180}};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double seconds;
		assert_null(parse_time(cases[i].text, &seconds));
		assert_true(seconds == cases[i].seconds);
	}
}

static void other_text_is_no_time(void **state)
{
	(void)state;
	static const char *const cases[] = {"",	    "s",   "-1",   "nan",   "inf", "1e3",
					    "0x10", "1,5", "1m30", "1.2.3", "5x",  "400d"};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double seconds;
		struct error *error = parse_time(cases[i], &seconds);
		assert_non_null(error);
		error_destroy(error);
	}
}

static void counts_are_decimal_and_bounded(void **state)
{
	(void)state;
	unsigned long count;
	assert_true(parse_count("010", 10, &count));
	assert_int_equal(count, 10);
	static const char *const wrong[] = {"", "0", "11", "-1", "1x", "18446744073709551617"};
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(parse_count(wrong[i], 10, &count));
}

static const char *suggest(const char *word)
{
	struct suggestion suggestion = {.word = word};
	suggestion_consider(&suggestion, "json");
	suggestion_consider(&suggestion, "settle");
	return suggestion.best;
}

static void only_near_misses_get_a_suggestion(void **state)
{
	(void)state;
	assert_string_equal(suggest("jsno"), "json");
	assert_string_equal(suggest("JSON"), "json");
	assert_string_equal(suggest("set"), "settle");
	assert_null(suggest("verbose"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_read_as_typed),
		cmocka_unit_test(other_text_is_no_time),
		cmocka_unit_test(counts_are_decimal_and_bounded),
		cmocka_unit_test(only_near_misses_get_a_suggestion),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
