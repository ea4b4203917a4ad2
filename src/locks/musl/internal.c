// The locks that musl takes for itself: those of streams, and the small ones around its own data.
#include <stdio.h>

#include "base/intern.h"
#include "locks/musl/musl.h"

enum { FILE_DESCRIPTOR = 120, FILE_LOCK = 140, MAYBE_WAITERS = 0x40000000 };

static void inspect_stdio(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)wait;
	uint32_t word = image_u32(image, 0), owner = word & ~(uint32_t)MAYBE_WAITERS;
	if (owner > LARGEST_TID) {
		reading_invalid(ret, "not a stream's lock: 0x%x", word);
		return;
	}
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (owner)
		reading_owner(ret, owner);
	else if (word) // as a thread leaves each stream that it has locked when it exits
		reading_abandoned(ret);
}

bool musl_stdio_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_stdio};
	const struct futex_call *futex = &at->site->futex;
	struct target *target = at->site->process->target;
	uint64_t file = futex->address - FILE_LOCK;
	uint32_t fd;
	if (at->in_timedwait || futex->expected - MAYBE_WAITERS > LARGEST_TID || file % 8 ||
	    !target_read_u32(target, file + FILE_DESCRIPTOR, &fd))
		return false;
	ret->family = &family;
	wait_on(ret, &kind_stdio, futex->address, sizeof(uint32_t));
	// The standard streams have static storage, and no other does. malloc can hand out spare
	// bytes of a module's pages, though, so the flag that forbids freeing decides.
	enum { PERMANENT = 1 };
	bool standard = number_at(at->site->process, file) & PERMANENT;
	ret->name = stream_name(at->site->task, fd, standard);
	return true;
}

enum layout {
	COUNTED, // negative when held; the rest counts the holder and its waiters
	OWNED,	 // the holder's id: only the lock of the list of threads
};

static void inspect_internal(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	ret->state = (wait->layout == OWNED ? word : word & MUSL_WAITERS) ? LOCK_HELD : LOCK_FREE;
	if (wait->layout != OWNED && ret->state == LOCK_HELD)
		reading_seek(ret, wait->address, sizeof(word), word, 1, MODE_EXCLUSIVE)->internal =
			true;
	// An exiting thread keeps the list locked until the kernel clears the word.
	if (wait->layout == OWNED && word && process_inner_task(ret->process, (pid_t)word))
		reading_owner(ret, word);
}

// These locks are static variables called "lock", so the function that wants one says more.
static const char *name_by_caller(const struct site *site)
{
	const struct task *task = site->task;
	for (size_t i = 1; i < task->trace.frames.count && i < 6; i++) {
		struct elf_symbol symbol;
		char name[96];
		if (task_module(task, i) != task_module(task, 0))
			break;
		if (!symbols_function(site->process->symbols, task_address(task, i), &symbol))
			continue;
		snprintf(name, sizeof(name), "libc's lock in %s", symbol.name);
		return intern(name);
	}
	return NULL;
}

bool musl_internal_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_internal};
	const struct futex_call *futex = &at->site->futex;
	struct target *target = at->site->process->target;
	bool counted = futex->is_private && futex->expected - MUSL_WAITERS <= LARGEST_TID;
	bool owned = !futex->is_private && futex->expected - 1 < LARGEST_TID &&
		     target_module(target, futex->address);
	if (at->in_timedwait || !(counted || owned))
		return false;
	ret->family = &family;
	ret->layout = owned ? OWNED : COUNTED;
	wait_on(ret, &kind_libc_lock, futex->address, sizeof(uint32_t));
	ret->name = owned ? "libc's list of threads" : name_by_caller(at->site);
	return true;
}
