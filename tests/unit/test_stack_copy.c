// Stacks that are copied together come out as they do one by one, whatever cannot be read.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "target/live.h"
#include "unwind/stack_copy.h"

enum { STACKS = 5, PAGES_EACH = 2 };

static void a_stack_that_has_gone_spoils_no_other(void **state)
{
	(void)state;
	size_t page = (size_t)getpagesize(), each = PAGES_EACH * page;
	uint8_t *area = mmap(NULL, STACKS * each, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(area, MAP_FAILED);
	for (size_t i = 0; i < STACKS * each; i++)
		area[i] = (uint8_t)(i % 251);
	// The second loses its upper half, and the fourth all.
	assert_int_equal(mprotect(area + each + page, page, PROT_NONE), 0);
	assert_int_equal(mprotect(area + 3 * each, each, PROT_NONE), 0);
	pid_t child = fork();
	assert_true(child >= 0);
	if (!child) {
		alarm(60);
		pause();
		_exit(0);
	}
	struct live_target *live = NULL;
	assert_null(live_target_open(child, &live));
	struct target *target = &live->target;
	target->mappings.count = 0; // as if they were newer than the map

	struct stack_copy together[STACKS] = {0}, *copies[STACKS];
	uint64_t sps[STACKS];
	for (size_t i = 0; i < STACKS; i++) {
		copies[i] = &together[i];
		sps[i] = (uintptr_t)(area + i * each) + target->arch->red_zone;
	}
	stack_copies_take(copies, target, sps, STACKS, each);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	const size_t sizes[STACKS] = {each, page, each, 0, each};
	for (size_t i = 0; i < STACKS; i++) {
		assert_int_equal(together[i].start, (uintptr_t)(area + i * each));
		assert_int_equal(together[i].size, sizes[i]);
		assert_memory_equal(together[i].bytes, area + i * each, sizes[i]);
		stack_copy_deinit(&together[i]);
	}
	target_destroy(target);
	munmap(area, STACKS * each);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_stack_that_has_gone_spoils_no_other)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
