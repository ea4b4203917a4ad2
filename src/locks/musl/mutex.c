// musl's pthread_mutex_t. Every type but the plain one keeps its owner in the lock word.
#include <errno.h>
#include <linux/futex.h>
#include <stddef.h>
#include <string.h>

#include "locks/musl/musl.h"

enum { RECURSIVE = 1, ERRORCHECK = 2, ROBUST = 4, INHERIT = 8, SHARED = 128, RECORDS_OWNER = 15 };
enum { WORD = offsetof(struct musl_mutex, word), NOT_RECOVERABLE = FUTEX_TID_MASK };

static bool is_well_formed(const struct musl_mutex *mutex)
{
	uint32_t owner = mutex->word & FUTEX_TID_MASK;
	if (mutex->type & ~(uint32_t)(RECORDS_OWNER | SHARED) ||
	    (mutex->type & RECURSIVE && mutex->type & ERRORCHECK))
		return false;
	if (mutex->type & RECORDS_OWNER)
		return owner <= LARGEST_TID || owner == NOT_RECOVERABLE;
	return (!mutex->word || (mutex->word & ~MUSL_WAITERS) == EBUSY) &&
	       mutex->waiters <= LARGEST_TID && !mutex->count;
}

bool musl_read_mutex(struct process_state *process, uint64_t address, struct musl_mutex *ret)
{
	const struct mapping *mapping = target_mapping(process->target, address);
	return address % 8 == 0 && (!mapping || mapping->writable) &&
	       target_read(process->target, address, ret, sizeof(*ret)) && is_well_formed(ret);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct musl_mutex mutex;
	memcpy(&mutex, image, sizeof(mutex));
	if (!is_well_formed(&mutex)) {
		reading_invalid(ret, "not a mutex: type=0x%x lock=0x%x waiters=0x%x count=0x%x",
				mutex.type, mutex.word, mutex.waiters, mutex.count);
		return;
	}
	reading_attributes(ret, (struct mutex_attributes){.recursive = mutex.type & RECURSIVE,
							  .errorcheck = mutex.type & ERRORCHECK,
							  .robust = mutex.type & ROBUST,
							  .inherits = mutex.type & INHERIT,
							  .shared = mutex.type & SHARED});
	ret->state = mutex.word & ~MUSL_WAITERS ? LOCK_HELD : LOCK_FREE;
	uint32_t owner = mutex.word & FUTEX_TID_MASK;
	if (ret->state == LOCK_FREE)
		return;
	bool is_plain = !(mutex.type & RECORDS_OWNER);
	rule_calls(reading_seek(ret, wait->address + WORD, sizeof(mutex.word), mutex.word, is_plain,
				MODE_EXCLUSIVE),
		   wait->address, MUTEX_LOCK_CALLS, MUTEX_UNLOCK_CALLS);
	if (is_plain)
		return;
	if (owner == NOT_RECOVERABLE) {
		reading_note(ret, "not recoverable");
	} else if (owner) {
		reading_owner(ret, owner);
		if (mutex.word & FUTEX_OWNER_DIED)
			reading_note(ret, "taken over from an owner that died");
		else if (mutex.type & RECURSIVE && mutex.count)
			reading_note(ret, "locked %u times", mutex.count + 1);
	} else if (mutex.type & ROBUST) {
		ret->state = LOCK_FREE;
		reading_note(ret, "its owner died; the next to lock it gets EOWNERDEAD");
	} else {
		// An exiting thread replaces its id with this mark, robust or not.
		reading_abandoned(ret);
	}
}

static const struct lock_family family = {.needs_image = true, .read = inspect};

void musl_wait_for_mutex(struct wait *wait, uint64_t address)
{
	wait->family = &family;
	wait_on(wait, &kind_mutex, address, sizeof(struct musl_mutex));
}

static bool inherits_priority(struct process_state *process, uint64_t address)
{
	struct musl_mutex mutex;
	return musl_read_mutex(process, address, &mutex) && mutex.type & INHERIT && mutex.word;
}

// When the kernel refuses a priority-inheritance wait, as in a deadlock, the thread sleeps on a
// word of its own for good. The mutex is then only in its registers.
static uint64_t refused_mutex(const struct musl_site *at)
{
	const struct site *site = at->site;
	unsigned frame = at->frame + 2;
	if (!frame_contains(site->task, frame, site->futex.address))
		return 0;
	struct frame_values values = musl_frame_values(site->task, frame);
	uint64_t found = 0;
	for (size_t i = 0; i < values.in_registers; i++) {
		uint64_t address = values.at[i] & ~(uint64_t)WORD;
		if (address == found || !inherits_priority(site->process, address))
			continue;
		if (found)
			return 0;
		found = address;
	}
	return found;
}

bool musl_mutex_wait(const struct musl_site *at, struct wait *ret)
{
	const struct futex_call *futex = &at->site->futex;
	musl_wait_for_mutex(ret, futex->address - WORD);
	if (futex->op == FUTEX_LOCK_PI) {
		ret->inner_frames = 1;
		return inherits_priority(at->site->process, ret->address);
	}
	if (!at->in_timedwait)
		return false;
	ret->inner_frames++; // __timedwait
	if (!futex->expected) {
		ret->address = refused_mutex(at);
		return ret->address;
	}
	return futex->address % 8 == WORD && futex->expected & MUSL_WAITERS;
}
