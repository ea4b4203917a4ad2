// The advice under Yama, whose setting a test must not change and the kernel may not have.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "target/refusal.h"

static bool says(struct refusal_facts facts, const char *text)
{
	struct error *error = refusal_from_facts(&facts);
	bool found = strstr(error->message, text);
	error_destroy(error);
	return found;
}

static struct refusal_facts own_process(int yama_scope)
{
	return (struct refusal_facts){
		.pid = 4120,
		.name = "bank",
		.our_uid = 1000,
		.its_uid = 1000,
		.same_owner = true,
		.dumpable = true,
		.yama_scope = yama_scope,
	};
}

static void yama_is_named_with_its_cure(void **state)
{
	(void)state;
	assert_false(says(own_process(0), "Yama"));
	assert_true(says(own_process(1), "kernel.yama.ptrace_scope=0"));
	assert_true(says(own_process(2), "sudo"));
}

static void sudo_is_not_offered_where_it_cannot_help(void **state)
{
	(void)state;
	assert_true(says(own_process(3), "reboot"));
	assert_false(says(own_process(3), "sudo"));
}

static void yama_is_not_blamed_for_another_users_process(void **state)
{
	(void)state;
	struct refusal_facts facts = own_process(1);
	facts.its_uid = 33;
	facts.same_owner = false;
	assert_true(says(facts, "another user"));
	assert_false(says(facts, "Yama"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(yama_is_named_with_its_cure),
		cmocka_unit_test(sudo_is_not_offered_where_it_cannot_help),
		cmocka_unit_test(yama_is_not_blamed_for_another_users_process),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
