// GLib's locks.
//
// GMutex is one word: 0 free, 1 held, 2 held with waiters. g_mutex_lock(m) takes it by an atomic
// change from 0, and g_mutex_unlock(m) exchanges it with 0; neither is inlined in a program.
// GCond is a counter after a pointer. GRecMutex and GRWLock point to a libc lock on the heap.
// Every g_once waiter sleeps on one GCond. The initialiser runs beneath g_once_impl(once), or
// between g_once_init_enter(location) and g_once_init_leave(location).
#include "locks/family.h"

#define MUTEX_FUNCTIONS "g_mutex_lock g_mutex_lock_slowpath"

enum layout { MUTEX, COND, ONCE, ONCE_INIT, UNKNOWN_ONCE };
enum { CONTENDED = 2, COUNTERS_SIZE = 8, ONCE_IN_PROGRESS = 1 };

static void recognise_once(const struct site *site, struct wait *ret)
{
	int at = site_find(site, "g_once_impl g_once_init_enter*", site->frame + 2);
	if (at < 0)
		return;
	bool has_status = frame_is_in(site->task, (size_t)at, "g_once_impl");
	uint64_t once = task_kept_argument(site->task, (unsigned)at, 0, ret);
	uint32_t word;
	ret->kind = &kind_unlocated_once;
	ret->inner_frames = (unsigned)at + 1;
	ret->layout = UNKNOWN_ONCE;
	ret->detail = "GOnce";
	if (!once || !target_read_u32(site->process->target, once, &word) ||
	    word != (has_status ? ONCE_IN_PROGRESS : 0))
		return;
	ret->layout = has_status ? ONCE : ONCE_INIT;
	wait_on(ret, &kind_once, once, (has_status ? 2 : 1) * pointer_size(site->process));
}

static bool recognise(const struct site *site, struct wait *ret)
{
	// A GLib that is built on pthreads has been recognised further in.
	if (!site->futex.waiting)
		return false;
	// g_cond_wait ends by jumping to g_mutex_lock, so the name that was called proves nothing.
	if (frame_is_in(site->task, site->frame, MUTEX_FUNCTIONS)) {
		ret->detail = "GMutex";
		ret->layout = MUTEX;
		wait_on(ret, &kind_mutex, site->futex.address, sizeof(uint64_t));
		return site->futex.expected == CONTENDED;
	}
	ret->layout = COND;
	ret->detail = "GCond";
	wait_on(ret, &kind_condvar, site->futex.address - pointer_size(site->process),
		pointer_size(site->process) + COUNTERS_SIZE);
	recognise_once(site, ret);
	return frame_is_in(site->task, site->frame, "g_cond_wait g_cond_wait_until");
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	if (wait->layout == MUTEX && word > CONTENDED) {
		reading_invalid(ret, "not a GMutex: lock=0x%x", word);
	} else if (wait->layout == MUTEX) {
		ret->state = word ? LOCK_HELD : LOCK_FREE;
		rule_calls(reading_seek(ret, wait->address, sizeof(word), word, word != 0,
					MODE_EXCLUSIVE),
			   wait->address, "g_mutex_lock g_mutex_trylock", "g_mutex_unlock");
	} else if (wait->layout == UNKNOWN_ONCE) {
		reading_note(ret, "this is the address of the GCond that every once shares");
	} else if ((wait->layout == ONCE && word == ONCE_IN_PROGRESS) ||
		   (wait->layout == ONCE_INIT && !image_pointer(ret->process, image, 0))) {
		ret->state = LOCK_HELD;
		rule_calls(reading_seek(ret, 0, 0, 0, wait->layout == ONCE_INIT, MODE_EXCLUSIVE),
			   wait->address, "g_once_init_enter*", "g_once_init_leave*");
	}
}

// Always false: the wait stays with libc's family.
static bool name_wrapper(const struct site *site, struct wait *wait)
{
	static const char wrappers[] =
		"g_rec_mutex_lock g_rw_lock_reader_lock g_rw_lock_writer_lock";
	if ((wait->family == &glibc_mutex || wait->family == &glibc_rwlock) &&
	    (symbol_matches(site->called, wrappers) ||
	     site_find(site, wrappers, site->frame + 2) >= 0))
		wait->detail = wait->kind == &kind_mutex ? "GRecMutex" : "GRWLock";
	return false;
}

const struct lock_family glib_locks = {
	.entry_points = MUTEX_FUNCTIONS " g_cond_wait g_cond_wait_until",
	.depth = 2,
	.recognise = recognise,
	.refine = name_wrapper,
	.needs_image = true,
	.read = inspect,
};
