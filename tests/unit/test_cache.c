#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "binary/cache.h"

enum { MANY = 5000, PAGE = 4096 };

static void add(struct cache *cache, size_t limit, uint64_t first, uint64_t second, uint64_t answer)
{
	*(uint64_t *)cache_add(cache, limit, first, second, sizeof(answer)) = answer;
}

static void answers_stay_in_place_as_it_grows(void **state)
{
	(void)state;
	struct cache cache = {0};
	assert_null(cache_find(&cache, 0, 0));
	add(&cache, SIZE_MAX, 0, 0, 7);
	const uint64_t *earliest = cache_find(&cache, 0, 0);
	for (uint64_t i = 1; i < MANY; i++)
		add(&cache, SIZE_MAX, i * PAGE, i % 2, i);
	for (uint64_t i = 1; i < MANY; i++) {
		assert_int_equal(*(uint64_t *)cache_find(&cache, i * PAGE, i % 2), i);
		assert_null(cache_find(&cache, i * PAGE, !(i % 2)));
	}
	assert_ptr_equal(cache_find(&cache, 0, 0), earliest);
	cache_clear(&cache);
}

static void a_key_has_one_answer_and_the_limit_starts_again(void **state)
{
	(void)state;
	struct cache cache = {0};
	add(&cache, 2, 1, 0, 10);
	add(&cache, 2, 1, 0, 11);
	add(&cache, 2, 2, 0, 20);
	assert_int_equal(*(uint64_t *)cache_find(&cache, 1, 0), 11);
	add(&cache, 2, 3, 0, 30);
	assert_null(cache_find(&cache, 1, 0));
	assert_int_equal(*(uint64_t *)cache_find(&cache, 3, 0), 30);
	cache_clear(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answers_stay_in_place_as_it_grows),
		cmocka_unit_test(a_key_has_one_answer_and_the_limit_starts_again),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
