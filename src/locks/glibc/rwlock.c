// pthread_rwlock_t. The writer is recorded; readers are only counted.
#include "locks/glibc/rwlock.h"

#include <linux/futex.h>
#include <string.h>

#include "base/text.h"
#include "locks/glibc/frames.h"
#include "locks/posix.h"

// Since 2.25.
enum { PHASE_FUTEX = 8, WRITERS_FUTEX = 12, WRITER_AWAITS_PHASE = 2 };
enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READERS_HELD_BACK = 4, READER_SHIFT = 3 };
enum { OLD_READERS = 4 };

#define READ_CALLS "pthread_rwlock_rdlock* pthread_rwlock_timedrdlock* pthread_rwlock_clockrdlock*"
#define WRITE_CALLS "pthread_rwlock_wrlock* pthread_rwlock_timedwrlock* pthread_rwlock_clockwrlock*"

static uint32_t take_field(uint8_t *bytes, size_t offset, size_t size)
{
	uint32_t value = 0;
	memcpy(&value, bytes + offset, size);
	memset(bytes + offset, 0, size);
	return value;
}

struct rwlock_image rwlock_from_bytes(const struct process_state *process, const uint8_t *bytes)
{
	static const uint8_t zeros[MAX_RWLOCK_BYTES];
	const size_t common = offsetof(struct rwlock_image, writer); // the same on every CPU
	const struct libc_layout *libc = libc_layout(process);
	struct rwlock_image lock;
	uint8_t rest[MAX_RWLOCK_BYTES];
	memcpy(&lock, bytes, common);
	memcpy(rest, bytes, libc->rwlock.size);
	lock.writer = take_field(rest, libc->rwlock.writer, sizeof(lock.writer));
	lock.shared = take_field(rest, libc->rwlock.shared, libc->rwlock.flag_size);
	lock.flags = take_field(rest, libc->rwlock.flags, libc->rwlock.flag_size);
	lock.stray_bits = memcmp(rest + common, zeros, libc->rwlock.size - common) != 0;
	return lock;
}

static bool is_well_formed(const struct rwlock_image *lock, enum rwlock_layout layout)
{
	if (lock->writer > LARGEST_TID || lock->flags > 2)
		return false;
	if (layout == RWLOCK_BEFORE_2_25)
		return lock->word <= 2 && lock->writers <= INT32_MAX;
	return lock->phase_futex <= 3 && lock->writers_futex <= 3 && !lock->old_queues &&
	       lock->shared <= 1;
}

static bool read_well_formed(const struct process_state *process, uint64_t address,
			     enum rwlock_layout layout, struct rwlock_image *ret)
{
	uint8_t bytes[MAX_RWLOCK_BYTES];
	if (!target_read(process->target, address, bytes, rwlock_size(process)))
		return false;
	*ret = rwlock_from_bytes(process, bytes);
	return is_well_formed(ret, layout);
}

// Where the lock is 8-aligned, the futex's address tells. Elsewhere the call does, and failing
// that the next word, which after the writers' futex is padding.
static bool sleeps_on_writers_futex(const struct site *site)
{
	const struct futex_call *futex = &site->futex;
	uint32_t next;
	if (pointer_size(site->process) == 8)
		return futex->address % 8;
	bool old = futex->op == FUTEX_WAIT;
	if (site_frame_is(site, site->frame, READ_CALLS) ||
	    (!old && futex->expected == WRITER_AWAITS_PHASE))
		return false;
	return site_frame_is(site, site->frame, WRITE_CALLS) ||
	       (futex->expected < READERS_HELD_BACK &&
		target_read_u32(site->process->target, futex->address + 4, &next) && !next);
}

// A waiter sleeps on one of three words.
static void locate(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	bool queued = sleeps_on_writers_futex(site);
	wait_on(ret, &kind_rwlock, futex->address - (queued ? WRITERS_FUTEX : PHASE_FUTEX),
		rwlock_size(site->process));
	struct rwlock_image lock;
	bool old = futex->op == FUTEX_WAIT ||
		   (futex->timed &&
		    read_well_formed(site->process, ret->address, RWLOCK_BEFORE_2_25, &lock) &&
		    lock.old_queues);
	ret->layout = old ? RWLOCK_BEFORE_2_25 : RWLOCK_SINCE_2_25;
	if (!queued && !old && futex->expected & READERS_HELD_BACK)
		ret->address = futex->address;
	bool writes = queued || (!old && futex->expected == WRITER_AWAITS_PHASE);
	ret->mode = writes ? MODE_EXCLUSIVE : MODE_SHARED;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	// The old layout guards its own fields with a small lock, which is not a wait for this one.
	if (!site->futex.waiting || (site->futex.op == FUTEX_WAIT && site->frame > site->first))
		return false;
	locate(site, ret);
	return true;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	struct rwlock_image lock;
	if (futex->op != FUTEX_WAIT_BITSET || futex->expected < 2 || !site_is_nameless(site))
		return false;
	locate(site, ret);
	if (ret->layout != RWLOCK_SINCE_2_25 ||
	    !read_well_formed(site->process, ret->address, RWLOCK_SINCE_2_25, &lock))
		return false;
	if (!(lock.word & WRITE_LOCKED) || (lock.word & WRITE_PHASE) != (lock.phase_futex & 1) ||
	    !(lock.writers_futex & 1))
		return false;
	return lock.word & WRITE_PHASE ? lock.writer != 0
				       : !lock.writer && lock.word >> READER_SHIFT;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct rwlock_image lock = rwlock_from_bytes(ret->process, image);
	uint32_t word = lock.word, writer = lock.writer;
	if (!is_well_formed(&lock, (enum rwlock_layout)wait->layout)) {
		reading_invalid(ret,
				"not a rwlock: state=0x%x futexes=0x%x,0x%x writer=0x%x flags=0x%x",
				word, lock.phase_futex, lock.writers_futex, writer, lock.flags);
		return;
	}
	bool old = wait->layout == RWLOCK_BEFORE_2_25;
	bool written = old ? writer != 0 : word & WRITE_PHASE && word & WRITE_LOCKED;
	// In a write phase the count is of readers that wait.
	uint32_t readers = old ? lock.writers : (word & WRITE_PHASE ? 0 : word >> READER_SHIFT);
	ret->state = written || readers ? LOCK_HELD : LOCK_FREE;
	if (lock.flags == (old ? 1 : 2))
		reading_detail(ret, "prefers writers");
	if (lock.shared)
		reading_detail(ret, "process-shared");
	rule_calls(reading_seek(ret, wait->address + (old ? OLD_READERS : 0), sizeof(word),
				old ? readers : word, readers, MODE_SHARED),
		   wait->address, RWLOCK_LOCK_CALLS, RWLOCK_UNLOCK_CALLS);
	if (written && writer)
		reading_owner(ret, writer);
	else if (readers)
		reading_note(ret, "held by %u reader%s", readers, plural(readers));
}

const struct lock_family glibc_rwlock = {
	.entry_points = READ_CALLS " " WRITE_CALLS,
	.depth = 4,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.needs_image = true,
	.read = inspect,
};
