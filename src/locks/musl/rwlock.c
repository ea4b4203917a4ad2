// musl's pthread_rwlock_t, which records neither readers nor the writer, and sem_t. Both are a
// word, a count of waiters and a flag, and both can sleep on the same value.

#include "base/text.h"
#include "locks/musl/musl.h"

enum { WORD = 0, WAITERS = 4, FLAG = 8, RWLOCK_SIZE = 56, SEMAPHORE_SIZE = 32 };
enum { WRITTEN = 0x7fffffff, FLAG_SET = 128 };

static void inspect_rwlock(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, WORD), flag = image_u32(image, FLAG);
	if (image_u32(image, WAITERS) > LARGEST_TID || (flag && flag != FLAG_SET)) {
		reading_invalid(ret, "not a rwlock: lock=0x%x waiters=0x%x shared=0x%x", word,
				image_u32(image, WAITERS), flag);
		return;
	}
	uint32_t readers = word & ~MUSL_WAITERS;
	ret->state = readers ? LOCK_HELD : LOCK_FREE;
	bool written = readers == WRITTEN;
	rule_calls(reading_seek(ret, wait->address + WORD, sizeof(word), word,
				written ? 1 : readers, written ? MODE_EXCLUSIVE : MODE_SHARED),
		   wait->address, RWLOCK_LOCK_CALLS, RWLOCK_UNLOCK_CALLS);
	if (flag)
		reading_detail(ret, "process-shared");
	if (written)
		reading_note(ret, "held by a writer");
	else if (readers)
		reading_note(ret, "held by %u reader%s", readers, plural(readers));
}

bool musl_rwlock_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_rwlock};
	const struct futex_call *futex = &at->site->futex;
	if (!at->in_timedwait || futex->address % 8 || !(futex->expected & MUSL_WAITERS))
		return false;
	ret->family = &family;
	wait_on(ret, &kind_rwlock, futex->address, RWLOCK_SIZE);
	ret->inner_frames++; // __timedwait
	// Behind a writer, readers and writers make the same call.
	if (site_find(at->site, "pthread_rwlock_timedrdlock", ret->inner_frames) >= 0)
		ret->mode = MODE_SHARED;
	return true;
}

bool musl_semaphore_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true};
	const struct futex_call *futex = &at->site->futex;
	uint32_t flag;
	ret->family = &family;
	wait_on(ret, &kind_semaphore, futex->address, SEMAPHORE_SIZE);
	// -1 until 1.2.3. The flag means private here, and shared in a rwlock.
	return at->in_timedwait &&
	       (futex->expected == UINT32_MAX || futex->expected == MUSL_WAITERS) &&
	       target_read_u32(at->site->process->target, futex->address + FLAG, &flag) &&
	       flag == (futex->is_private ? FLAG_SET : 0);
}
