// pthread_rwlock_t. The writer is recorded; readers are only counted.
#include <linux/futex.h>

#include "base/text.h"
#include "locks/families.h"
#include "locks/glibc_names.h"

enum layout { SINCE_2_25, BEFORE_2_25 };

enum { SIZE = 56, WRITER = 24, SHARED = 28, FLAGS = 48 };
// Since 2.25.
enum { WORD = 0, PHASE_FUTEX = 8, WRITERS_FUTEX = 12 };
enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READERS_HELD_BACK = 4, READER_SHIFT = 3 };
// Before. The queue counts lie in what later became padding.
enum { OLD_READERS = 4, OLD_QUEUED = 16 };

#define READ_CALLS                                                                     \
	"pthread_rwlock_rdlock pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock " \
	"pthread_rwlock_rdlock_slow"
#define WRITE_CALLS                                                                    \
	"pthread_rwlock_wrlock pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock " \
	"pthread_rwlock_wrlock_slow"

static bool is_well_formed(const uint8_t *image, enum layout layout)
{
	if (image_u32(image, WRITER) > LARGEST_TID || image_u32(image, FLAGS) > 2)
		return false;
	if (layout == BEFORE_2_25)
		return image_u32(image, 0) <= 2 && image_u32(image, OLD_READERS) <= INT32_MAX;
	return image_u32(image, PHASE_FUTEX) <= 3 && image_u32(image, WRITERS_FUTEX) <= 3 &&
	       !image_u64(image, OLD_QUEUED) && image_u32(image, SHARED) <= 1;
}

// A waiter sleeps on one of three words, and the lock is 8-aligned.
static void locate(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	ret->kind = "rwlock";
	ret->size = SIZE;
	ret->address = (futex->address & ~7ULL) - PHASE_FUTEX;
	uint8_t image[SIZE];
	bool old = futex->op == FUTEX_WAIT ||
		   (futex->timed && target_read(site->subject->target, ret->address, image, SIZE) &&
		    image_u64(image, OLD_QUEUED) && is_well_formed(image, BEFORE_2_25));
	ret->layout = old ? BEFORE_2_25 : SINCE_2_25;
	if (futex->address % 8 == 0 && !old && futex->expected & READERS_HELD_BACK)
		ret->address = futex->address;
	bool writes = futex->address % 8 || (!old && futex->expected == 2);
	ret->mode = writes ? MODE_EXCLUSIVE : MODE_SHARED;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	// The old layout guards its own fields with a small lock, which is not a wait for this one.
	if (!site->futex.waiting || (site->futex.op == FUTEX_WAIT && site->frame > 0))
		return false;
	locate(site, ret);
	ret->name = glibc_own_lock_name(site, ret->address);
	return true;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	uint8_t image[SIZE];
	if (futex->op != FUTEX_WAIT_BITSET || futex->expected < 2 || !site_is_nameless(site))
		return false;
	locate(site, ret);
	if (ret->layout != SINCE_2_25 ||
	    !target_read(site->subject->target, ret->address, image, SIZE) ||
	    !is_well_formed(image, SINCE_2_25))
		return false;
	uint32_t word = image_u32(image, WORD);
	pid_t writer = (pid_t)image_u32(image, WRITER);
	if (!(word & WRITE_LOCKED) || (word & WRITE_PHASE) != (image_u32(image, PHASE_FUTEX) & 1) ||
	    !(image_u32(image, WRITERS_FUTEX) & 1))
		return false;
	return word & WRITE_PHASE ? writer != 0 : !writer && word >> READER_SHIFT;
}

static void inspect(struct subject *subject, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	(void)subject;
	ret->state = LOCK_INVALID;
	if (!image)
		return;
	uint32_t word = image_u32(image, WORD), writer = image_u32(image, WRITER);
	if (!is_well_formed(image, (enum layout)wait->layout)) {
		reading_note(ret,
			     "not a rwlock: state=0x%x futexes=0x%x,0x%x writer=0x%x flags=0x%x",
			     word, image_u32(image, PHASE_FUTEX), image_u32(image, WRITERS_FUTEX),
			     writer, image_u32(image, FLAGS));
		return;
	}
	bool old = wait->layout == BEFORE_2_25;
	bool written = old ? writer != 0 : word & WRITE_PHASE && word & WRITE_LOCKED;
	// In a write phase the count is of readers that wait.
	uint32_t readers = old ? image_u32(image, OLD_READERS)
			       : (word & WRITE_PHASE ? 0 : word >> READER_SHIFT);
	ret->state = written || readers ? LOCK_HELD : LOCK_FREE;
	ret->process_shared = image_u32(image, SHARED);
	if (image_u32(image, FLAGS) == (old ? 1 : 2))
		reading_detail(ret, "prefers writers");
	if (ret->process_shared)
		reading_detail(ret, "process-shared");
	rule_calls(reading_seek(ret, wait->address + (old ? OLD_READERS : WORD), sizeof(word),
				old ? readers : word, readers, MODE_SHARED),
		   wait->address, RWLOCK_LOCK_CALLS, RWLOCK_UNLOCK_CALLS);
	if (written && writer) {
		reading_owner(ret, writer);
	} else if (readers) {

		reading_note(ret, "held by %u reader%s", readers, plural(readers));
	}
}

const struct lock_family glibc_rwlock = {
	.entry_points = READ_CALLS " " WRITE_CALLS,
	.depth = 4,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.inspect = inspect,
};
