// sem_t. Anyone may post it, so it has no holder.
#include <linux/futex.h>

#include "locks/glibc/frames.h"

enum { MAX_SIZE = 32 };

static bool recognise(const struct site *site, struct wait *ret)
{
	wait_on(ret, &kind_semaphore, site->futex.address,
		libc_layout(site->process)->semaphore.size);
	return site->futex.waiting;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	const struct libc_layout *libc = libc_layout(site->process);
	uint8_t image[MAX_SIZE];
	if (futex->op != FUTEX_WAIT_BITSET || futex->expected != libc->semaphore.asleep ||
	    futex->address % pointer_size(site->process) || !site_is_nameless(site) ||
	    !target_read(site->process->target, futex->address, image, libc->semaphore.size))
		return false;
	uint32_t waiters = image_u32(image, libc->semaphore.waiters);
	return waiters >= 1 && waiters <= site->task->sample.thread_count &&
	       image_u32(image, libc->semaphore.shared) ==
		       (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG) &&
	       recognise(site, ret);
}

const struct lock_family glibc_semaphore = {
	.entry_points = "sem_wait sem_timedwait* sem_clockwait* new_sem_wait*",
	.depth = 6,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.needs_image = true,
};
