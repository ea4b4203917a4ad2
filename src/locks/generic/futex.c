// A futex that no family knows. It may be a lock or an idle queue, so it accuses nobody.
#include <linux/futex.h>

#include "locks/glibc/frames.h"

static bool recognise(const struct site *site, struct wait *ret)
{
	wait_on(ret, site->futex.op == FUTEX_LOCK_PI ? &kind_pi_futex : &kind_futex,
		site->futex.address, sizeof(uint32_t));
	ret->provisional = site->futex.waiting && site_is_nameless(site);
	return site->futex.waiting;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	// The kernel itself defines the word of a priority-inheritance futex.
	uint32_t owner = image ? image_u32(image, 0) & FUTEX_TID_MASK : 0;
	if (wait->kind == &kind_pi_futex && owner && owner <= LARGEST_TID) {
		ret->state = LOCK_HELD;
		reading_detail(ret, "priority-inheritance");
		reading_owner(ret, owner);
	}
}

const struct lock_family plain_futex = {.recognise_nameless = recognise, .read = inspect};
