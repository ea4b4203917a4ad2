// pthread_cond_t. Distributions backport its layouts, so the version number says nothing: the
// waiter's own stack tells us where the object starts.
#include <inttypes.h>
#include <linux/futex.h>

#include "locks/glibc/frames.h"
#include "locks/glibc/mutex.h"

enum { SIZE = 48, SEARCHED_BYTES = 384 };
// Where waiters sleep: before 2.25; in the layout of 2.41; in that of 2.25. The last two have a
// pair of words, just after the count of waiters.
enum { OLD_FUTEX = 4, NEW_FUTEXES = 32, MIDDLE_FUTEXES = 40 };

enum { OLD_TOTAL = 8, OLD_WOKEN = 16 }; // counts of waits begun, and of wake-ups sent

// A waiter keeps the condvar's address, and then its mutex's, in a clean-up record on its stack.
static bool find_record(const struct site *site, struct wait *ret)
{
	uint64_t words[SEARCHED_BYTES / sizeof(uint32_t)], futex = site->futex.address;
	size_t count = site_stack_words(site, words, SEARCHED_BYTES / pointer_size(site->process));
	for (size_t i = 0; i + 1 < count; i++) {
		uint64_t pair = (futex - words[i]) & ~4ULL;
		struct mutex_image mutex;
		if (futex - words[i] != OLD_FUTEX && pair != NEW_FUTEXES && pair != MIDDLE_FUTEXES)
			continue;
		if (words[i + 1] - words[i] < SIZE || words[i + 1] % pointer_size(site->process) ||
		    !mutex_read(site->process, words[i + 1], &mutex) || !mutex.users)
			continue;
		ret->address = words[i];
		ret->size = SIZE;
		ret->partner = words[i + 1];
		ret->layout = (int)(futex - words[i]);
		return true;
	}
	return false;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	struct mutex_image mutex;
	if (!site->futex.waiting)
		return false;
	wait_on(ret, &kind_condvar, site->futex.address, sizeof(uint32_t));
	// After its wake-up it takes the mutex again, in frames that a stripped libc does not name.
	if (!site->futex.timed && site_waits_on_mutex(site, &mutex))
		wait_for_mutex(site->process, ret, site->futex.address);
	else
		find_record(site, ret);
	return true;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	wait_on(ret, &kind_condvar, site->futex.address, sizeof(uint32_t));
	if (site->futex.op != FUTEX_WAIT_BITSET || !site_is_nameless(site) ||
	    !find_record(site, ret))
		return false;
	uint32_t waiters =
		number_at(site->process, ret->address + (unsigned)(ret->layout & ~4) - 4) >> 3;
	return waiters && waiters <= LARGEST_TID;
}

// Before glibc 2.25 a broadcast moves sleepers to the mutex's queue without waking them, so their
// system call still names the condvar. One that sleeps on when all have been signalled is there.
static void revisit(const struct task *task, struct wait *wait)
{
	uint8_t image[SIZE];
	if (wait->layout == OLD_FUTEX &&
	    target_read(task->process->target, wait->address, image, SIZE) &&
	    image_u64(image, OLD_TOTAL) == image_u64(image, OLD_WOKEN) &&
	    number_at(task->process, wait->partner))
		wait_for_mutex(task->process, wait, wait->partner);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	ret->mutex = wait->partner;
	if (!wait->partner)
		return;
	const char *name =
		symbols_variable(ret->process->symbols, wait->partner, mutex_size(ret->process));
	if (name)
		reading_note(ret, "its mutex is %s", name);
	else
		reading_note(ret, "its mutex is at 0x%" PRIx64, wait->partner);
}

const struct lock_family glibc_condvar = {
	.entry_points = "pthread_cond_wait pthread_cond_timedwait* pthread_cond_clockwait*",
	.depth = 6,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.revisit = revisit,
	.needs_image = true,
	.read = inspect,
};
