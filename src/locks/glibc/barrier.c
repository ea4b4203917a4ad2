// pthread_barrier_t. It counts arrivals, and cannot say who is missing.
#include "locks/posix.h"

enum layout { SINCE_2_23, BEFORE_2_23 };

enum { ENTERED = 0, ROUND = 4, COUNT = 8 };
enum { OLD_MISSING = 8, OLD_COUNT = 12 };

// Waiters sleep on the round, which the old layout had first.
static bool is_second_word(const struct site *site)
{
	uint64_t futex = site->futex.address;
	uint32_t next; // the count of threads; in the old layout, a small lock
	if (pointer_size(site->process) == 8)
		return futex % 8 == ROUND;
	return !target_read_u32(site->process->target, futex + 4, &next) || next > 1;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	ret->layout = is_second_word(site) ? SINCE_2_23 : BEFORE_2_23;
	wait_on(ret, &kind_barrier, site->futex.address - (ret->layout == SINCE_2_23 ? ROUND : 0),
		libc_layout(site->process)->barrier_size);
	// Where the round now is, the old layout has a small lock, which a helper function takes.
	return site->futex.waiting && site_find(site, "lll_lock_wait*", 1) < 0;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	bool old = wait->layout == BEFORE_2_23;
	uint32_t count = image_u32(image, old ? OLD_COUNT : COUNT);
	uint32_t arrived = old ? count - image_u32(image, OLD_MISSING)
			       : image_u32(image, ENTERED) - image_u32(image, ROUND);
	ret->progress = image_u64(image, 0);
	reading_arrivals(ret, arrived, count);
}

const struct lock_family glibc_barrier = {
	.entry_points = "pthread_barrier_wait",
	.depth = 3,
	.recognise = recognise,
	.needs_image = true,
	.read = inspect,
};
