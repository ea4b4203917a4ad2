// Any lock whose waiters sleep: Qt's, tcmalloc's, parking_lot's, WebKit's, and those that programs
// write for themselves. It is known by what the waiter's code does, so it needs no names.
#include <string.h>

#include "base/text.h"
#include "infer/sleep.h"
#include "locks/family.h"

enum { SEARCHED_FRAMES = 8 };
enum layout { PLAIN, TICKET, OWNER_ID };

static const char *library_of(const struct site *site, unsigned frame)
{
	static const struct {
		const char *functions, *detail;
	} libraries[] = {
		{"ZN*QBasicMutex* ZN6QMutex*", "QMutex"},
		{"ZN8SpinLock*", "tcmalloc"},
		{"ZN*parking_lot*", "parking_lot"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (site_find(site, libraries[i].functions, frame + 2) >= 0)
			return libraries[i].detail;
	return NULL;
}

// The first frame beyond those that only put the thread to sleep, or -1. The runtimes of OpenMP and
// TBB have families of their own.
static int first_frame(const struct site *site)
{
	const struct trace *trace = &site->task->trace;
	for (unsigned at = site->first;
	     at < SEARCHED_FRAMES && at < trace->frames.count && !trace->frames.at[at].signal;
	     at++) {
		if (!is_system_code(&site->process->code, task_address(site->task, at)))
			return (int)at;
		if (name_matches(task_module(site->task, at)->name, "libtbb* lib*omp*"))
			break;
	}
	return -1;
}

static bool refine(const struct site *site, struct wait *wait)
{
	// A thread may park on a condvar or a semaphore of its own, too.
	bool may_be_parked = wait->kind == &kind_futex || wait->kind == &kind_parked ||
			     (wait->kind->role == ROLE_EVENT &&
			      (wait->family == &glibc_condvar || wait->family == &glibc_semaphore));
	int first = may_be_parked && !wait->explained_by ? first_frame(site) : -1;
	struct sleep_lock lock;
	if (first < 0)
		return false;
	if (!find_sleep_lock(site->task, (unsigned)first, &lock)) {
		wait->wants_registers |= lock.lacks_register && wait->kind == &kind_futex;
		wait->was_put_off = lock.was_put_off;
		wait->provisional |= lock.was_put_off;
		return false;
	}
	const char *library = library_of(site, lock.frame);
	enum layout layout = lock.style == WORD_COUNTS_UP ? TICKET
			     : lock.writes_own_id	  ? OWNER_ID
							  : PLAIN;
	*wait = (struct wait){.mode = lock.mode,
			      .timed = site->futex.timed && lock.bounded,
			      .polling = site->futex.timed,
			      .resumes_in_place = lock.in_place,
			      .inner_frames = lock.frame + !lock.in_place,
			      .partner = lock.taken,
			      .passes_through = lock.passes_through && !library && layout == PLAIN,
			      .layout = (int)layout,
			      .detail = layout == TICKET ? "ticket" : library};
	wait_on(wait, &kind_futex_lock, lock.word, lock.size);
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint64_t word = 0;
	memcpy(&word, image, wait->size);
	if (wait->layout == TICKET) {
		ret->state = LOCK_HELD;
		ret->progress = word;
		reading_seek(ret, wait->address, wait->size, word, 1, MODE_EXCLUSIVE)->style =
			WORD_COUNTS_UP;
		return;
	}
	// Never "free", which would make a lost wake-up of a protocol that we only half know.
	ret->changing_hands = !word;
	if (!word)
		return;
	ret->state = LOCK_HELD;
	const struct task *owner =
		wait->layout == OWNER_ID ? process_inner_task(ret->process, (pid_t)id_in_word(word))
					 : NULL;
	// One that waits for it may have been handed it just now.
	if (owner && owner->wait.address != wait->address) {
		reading_seek(ret, wait->address, wait->size, word, 0, MODE_EXCLUSIVE);
		reading_infer(ret, owner, MODE_EXCLUSIVE,
			      "the lock's word has its id, where a waiter will put its own");
		return;
	}
	// A mutex that is released by subtracting would pass for one with two readers.
	bool is_mutex =
		wait->mode == MODE_EXCLUSIVE && wait->partner > 1 && wait->partner <= LARGEST_STATE;
	reading_seek(ret, wait->address, wait->size, word, is_mutex ? 1 : HOLDERS_UNCOUNTED,
		     MODE_EXCLUSIVE);
}

const struct lock_family futex_lock = {.refine = refine, .needs_image = true, .read = inspect};
