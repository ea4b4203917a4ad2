// sem_t. Anyone may post it, so it has no holder.
#include <linux/futex.h>

#include "locks/families.h"

enum { SIZE = 32 };

static bool recognise(const struct site *site, struct wait *ret)
{
	ret->kind = "semaphore";
	ret->role = ROLE_EVENT;
	ret->address = site->futex.address;
	ret->size = SIZE;
	return site->futex.waiting;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	struct {
		uint32_t value, waiters, shared;
	} semaphore;
	return futex->op == FUTEX_WAIT_BITSET && futex->expected == 0 && futex->address % 8 == 0 &&
	       site_is_nameless(site) &&
	       target_read(site->subject->target, futex->address, &semaphore, sizeof(semaphore)) &&
	       semaphore.waiters >= 1 && semaphore.waiters <= site->subject->tasks.count &&
	       semaphore.shared == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG) &&
	       recognise(site, ret);
}

static void inspect(struct subject *subject, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	(void)subject, (void)wait;
	ret->state = image ? LOCK_UNKNOWN : LOCK_INVALID;
}

const struct lock_family glibc_semaphore = {
	.entry_points = "sem_wait sem_timedwait sem_clockwait new_sem_wait*",
	.depth = 6,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.inspect = inspect,
};
