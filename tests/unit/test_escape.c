#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/escape.h"

static void check_terminal(const char *text, const char *expected)
{
	AUTO_FREE char *once = escape_terminal(text), *twice = escape_terminal(once);
	assert_string_equal(once, expected);
	assert_string_equal(twice, expected);
}

static void check_json(const char *text, const char *expected)
{
	char buffer[128] = "";
	FILE *out = fmemopen(buffer, sizeof(buffer), "w");
	escape_json_write(out, text);
	fclose(out);
	assert_string_equal(buffer, expected);
}

static void readable_text_is_kept(void **state)
{
	(void)state;
	check_terminal("a\\b \"é\" 锁 🔒", "a\\b \"é\" 锁 🔒");
	check_terminal(NULL, "");
}

static void controls_are_spelled_out(void **state)
{
	(void)state;
	check_terminal("\033[2J\r\n\177", "\\x1b[2J\\x0d\\x0a\\x7f");
	check_terminal("\xc2\x9b", "\\u009b");
	check_terminal("\xe2\x80\xaex\xe2\x80\xac", "\\u202ex\\u202c");
	check_terminal("\xf3\xa0\x80\x81", "\\U000e0001");
}

static void invalid_bytes_are_spelled_out(void **state)
{
	(void)state;
	check_terminal("\x9b", "\\x9b");
	check_terminal("\xc0\xaf", "\\xc0\\xaf");		    // overlong
	check_terminal("\xed\xa0\x80", "\\xed\\xa0\\x80");	    // a surrogate
	check_terminal("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); // beyond Unicode
	check_terminal("x\xe9\x94", "x\\xe9\\x94"); // as the kernel cuts a thread's name
}

static void a_short_buffer_cuts_between_characters(void **state)
{
	(void)state;
	char buffer[6];
	assert_string_equal(escape_terminal_into(buffer, sizeof(buffer), "锁锁"), "锁");
	assert_string_equal(escape_terminal_into(buffer, sizeof(buffer), "ab\033"), "ab");
	assert_string_equal(escape_terminal_into(buffer, 1, "a"), "");
}

static void json_is_valid_and_harmless(void **state)
{
	(void)state;
	check_json(NULL, "null");
	check_json("a\"b\\é", "\"a\\\"b\\\\é\"");
	check_json("\033\xc2\x9b\xff", "\"\\u001b\\u009b\xef\xbf\xbd\"");
	check_json("\xf3\xa0\x80\x81", "\"\\udb40\\udc01\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(readable_text_is_kept),
		cmocka_unit_test(controls_are_spelled_out),
		cmocka_unit_test(invalid_bytes_are_spelled_out),
		cmocka_unit_test(a_short_buffer_cuts_between_characters),
		cmocka_unit_test(json_is_valid_and_harmless),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
