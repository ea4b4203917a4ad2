#include "locks/glibc/mutex.h"

#include <linux/futex.h>

#include "locks/glibc/frames.h"
#include "locks/posix.h"

enum {
	CONTENDED = 2,
	BELOW_CEILING = (1 << 19) - 1, // a priority-protected word has its ceiling above these bits
	MAX_USERS = 1 << 22,
};

struct mutex_image mutex_from_bytes(const struct process_state *process, const uint8_t *bytes)
{
	const struct libc_layout *libc = libc_layout(process);
	struct mutex_image mutex = {.word = image_u32(bytes, 0),
				    .count = image_u32(bytes, 4),
				    .owner = image_u32(bytes, 8),
				    .users = image_u32(bytes, libc->mutex.users),
				    .kind = image_u32(bytes, libc->mutex.kind)};
	bool overlaid = libc->mutex.spins == libc->mutex.list;
	bool spins =
		!(mutex.kind & MUTEX_ROBUST) && ((mutex.kind & MUTEX_TYPE_MASK) == MUTEX_ADAPTIVE ||
						 mutex.kind & (MUTEX_ELIDED | MUTEX_NOT_ELIDED));
	if (!overlaid || spins)
		mutex.spins = image_u32(bytes, libc->mutex.spins);
	for (size_t i = 0; i < ARRAY_SIZE(mutex.robust_list) && !(overlaid && spins); i++)
		mutex.robust_list[i] = image_pointer(
			process, bytes,
			libc->mutex.list + i % libc->mutex.list_links * pointer_size(process));
	return mutex;
}

bool mutex_read(const struct process_state *process, uint64_t address, struct mutex_image *ret)
{
	uint8_t bytes[MAX_MUTEX_BYTES];
	if (!target_read(process->target, address, bytes, mutex_size(process)))
		return false;
	*ret = mutex_from_bytes(process, bytes);
	return mutex_is_well_formed(ret);
}

static bool word_holds_owner(const struct mutex_image *mutex)
{
	return mutex->kind & (MUTEX_ROBUST | MUTEX_INHERIT);
}

static uint32_t lock_bits(const struct mutex_image *mutex)
{
	if (word_holds_owner(mutex))
		return mutex->word & FUTEX_TID_MASK;
	return mutex->kind & MUTEX_PROTECT ? mutex->word & BELOW_CEILING : mutex->word;
}

bool mutex_is_well_formed(const struct mutex_image *mutex)
{
	const uint32_t known = MUTEX_TYPE_MASK | MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT |
			       MUTEX_SHARED | MUTEX_ELIDED | MUTEX_NOT_ELIDED;
	bool robust = mutex->kind & MUTEX_ROBUST;
	if (mutex->kind & ~known || (mutex->kind & MUTEX_PROTECT && word_holds_owner(mutex)))
		return false;
	if (!robust && (mutex->robust_list[0] || mutex->robust_list[1]))
		return false;
	if (mutex->owner > LARGEST_TID && !(robust && (mutex->owner == MUTEX_NOT_RECOVERABLE ||
						       mutex->owner == MUTEX_INCONSISTENT)))
		return false;
	if (word_holds_owner(mutex))
		return lock_bits(mutex) <= LARGEST_TID;
	bool counts =
		(mutex->kind & MUTEX_TYPE_MASK) == MUTEX_RECURSIVE || mutex->kind & MUTEX_PROTECT;
	return lock_bits(mutex) <= CONTENDED && (counts || !mutex->count);
}

uint32_t mutex_owner(const struct mutex_image *mutex)
{
	return word_holds_owner(mutex) || !lock_bits(mutex) ? lock_bits(mutex) : mutex->owner;
}

void wait_for_mutex(const struct process_state *process, struct wait *wait, uint64_t address)
{
	wait->family = &glibc_mutex;
	wait_on(wait, &kind_mutex, address, mutex_size(process));
}

static bool is_mutex_call(const struct futex_call *futex)
{
	// A priority-inheritance mutex that is deadlocked parks on a zero word of its own instead.
	return futex->waiting && (futex->op == FUTEX_LOCK_PI || futex->expected != 0);
}

bool site_waits_on_mutex(const struct site *site, struct mutex_image *ret)
{
	const struct futex_call *futex = &site->futex;
	if (!is_mutex_call(futex) || futex->address % pointer_size(site->process) ||
	    !mutex_read(site->process, futex->address, ret))
		return false;
	if (futex->op == FUTEX_LOCK_PI || ret->kind & MUTEX_INHERIT)
		return futex->op == FUTEX_LOCK_PI && ret->kind & MUTEX_INHERIT;
	if (futex->op != FUTEX_WAIT && !futex->timed)
		return false;
	return ret->kind & MUTEX_ROBUST ? futex->expected & FUTEX_WAITERS
					: (futex->expected & BELOW_CEILING) == CONTENDED;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	wait_for_mutex(site->process, ret, site->futex.address);
	return is_mutex_call(&site->futex);
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	struct mutex_image mutex;
	wait_for_mutex(site->process, ret, site->futex.address);
	return site->futex.waiting && site_is_nameless(site) && site_waits_on_mutex(site, &mutex) &&
	       mutex_owner(&mutex) && mutex.users && mutex.users < MAX_USERS;
}

static void note_fields(const struct mutex_image *mutex, const char *why, struct reading *ret)
{
	reading_note(ret, "%s: lock=0x%x count=0x%x owner=0x%x users=0x%x kind=0x%x", why,
		     mutex->word, mutex->count, mutex->owner, mutex->users, mutex->kind);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct mutex_image mutex = mutex_from_bytes(ret->process, image);
	if (!mutex_is_well_formed(&mutex)) {
		ret->state = LOCK_INVALID;
		note_fields(&mutex, mutex.kind == UINT32_MAX ? "destroyed" : "not a mutex", ret);
		return;
	}
	uint32_t type = mutex.kind & MUTEX_TYPE_MASK;
	bool robust = mutex.kind & MUTEX_ROBUST;
	// Every robust mutex has the shared bit.
	struct mutex_attributes attributes = {.recursive = type == MUTEX_RECURSIVE,
					      .errorcheck = type == MUTEX_ERRORCHECK,
					      .adaptive = type == MUTEX_ADAPTIVE,
					      .robust = robust,
					      .inherits = mutex.kind & MUTEX_INHERIT,
					      .protects = mutex.kind & MUTEX_PROTECT,
					      .shared = mutex.kind & MUTEX_SHARED && !robust};
	reading_attributes(ret, attributes);
	ret->state = lock_bits(&mutex) ? LOCK_HELD : LOCK_FREE;
	uint32_t owner = mutex_owner(&mutex);
	bool elided = mutex.kind & MUTEX_ELIDED;
	rule_calls(reading_seek(ret, wait->address, sizeof(mutex.word), mutex.word,
				elided && mutex.word, MODE_EXCLUSIVE),
		   wait->address, MUTEX_LOCK_CALLS, MUTEX_UNLOCK_CALLS);
	if (ret->state == LOCK_FREE) {
		if (robust && mutex.word & FUTEX_OWNER_DIED)
			reading_note(ret, "its owner died; the next to lock it gets EOWNERDEAD");
	} else if (elided) {
		reading_note(ret, "an elided mutex records no owner");
	} else if (owner && ((mutex.users && mutex.users < MAX_USERS) || word_holds_owner(&mutex) ||
			     process_inner_task(ret->process, (pid_t)owner))) {
		reading_owner(ret, owner);
		if (mutex.owner == MUTEX_INCONSISTENT)
			reading_note(ret, "taken over from an owner that died");
		else if (type == MUTEX_RECURSIVE && mutex.count > 1)
			reading_note(ret, "locked %u times", mutex.count);
	} else {
		// The owner is stored just after the word is taken, and cleared just before.
		ret->doubtful = true;
		note_fields(&mutex, "locked by no thread", ret);
	}
}

const struct lock_family glibc_mutex = {
	.entry_points = MUTEX_CALLS,
	.depth = 4,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.needs_image = true,
	.read = inspect,
};
