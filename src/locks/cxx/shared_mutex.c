// Read-write locks that are built from a mutex, condvars and plain counts. Their waiters sleep on a
// condvar and take nothing atomically, so only the layout tells them from idle threads.
//
// libc++  A mutex, two condvars, and a word whose top bit says that a writer has entered, and whose
//         others count readers. The writer that has entered waits on the second condvar for the
//         readers to leave, and everyone else on the first.
// Boost   A count of readers, three flags, a mutex, and three condvars that each follow a mutex of
//         their own: for readers, for writers, and for an upgrade. It is all inline code.
// Qt      A pointer, which under contention is to a record of condvars and four counts.
#include "base/text.h"
#include "infer/guarded.h"
#include "locks/fingerprint.h"
#include "locks/glibc/mutex.h"

enum layout { LIBCXX, BOOST, QT };
enum { CONDVAR_SIZE = 48, CONDVAR_WAITERS = 32, CONDVAR_MONOTONIC = 2 };
enum { BOOST_EXCLUSIVE = 4, BOOST_MUTEX = 8, BOOST_CONDVARS = 3 };
enum { SEARCHED_FRAMES = 8, QT_WRAPPED_COUNTS = 24, QT_RECORD_REACH = 256 };
static const uint32_t WRITER_ENTERED = 1U << 31;

#define QT_READ_CALLS "ZN*ReadWriteLock*ockForRead*"
#define QT_WRITE_CALLS "ZN*ReadWriteLock*ockForWrite*"
#define LIBCXX_CALL(name) "ZNSt3__1*shared_*mutex*" name "Ev "

struct qt_counts {
	uint32_t readers, writers, waiting_readers, waiting_writers;
};

static bool become(struct wait *wait, enum layout layout, uint64_t address, size_t size,
		   bool writes)
{
	static const char *const details[] = {"libc++", "Boost", "QReadWriteLock"};
	wait_on(wait, &kind_rwlock, address, size);
	wait->layout = (int)layout;
	wait->detail = details[layout];
	wait->mode = writes ? MODE_EXCLUSIVE : MODE_SHARED;
	return true;
}

static bool has_libcxx_inside(const struct site *site, unsigned frame)
{
	static const char message[] = "condition_variable wait failed";
	const struct module *module =
		frame < site->task->trace.frames.count ? task_module(site->task, frame) : NULL;
	return module && !name_matches(module->name, "libc++*") &&
	       module_contains(site->process->target, module, SEGMENT_CONSTANTS, message,
			       sizeof(message) - 1);
}

static bool is_libcxx(const struct site *site, struct wait *wait)
{
	uint64_t lock = wait->partner, first = lock + mutex_size(site->process);
	uint64_t state_at = first + 2ULL * CONDVAR_SIZE;
	uint32_t state = number_at(site->process, state_at);
	bool drains = wait->address == first + CONDVAR_SIZE;
	if ((wait->address != first && !drains) || state - WRITER_ENTERED > LARGEST_TID ||
	    (drains && state == WRITER_ENTERED))
		return false;
	// Those bits could be anyone's, so where it has a name, that must agree.
	int frame = site_find(site, "ZNSt3__1*shared_*mutex*", SEARCHED_FRAMES);
	if (frame < 0 && !has_libcxx_inside(site, wait->inner_frames))
		return false;
	wait->inner_frames = frame < 0 ? wait->inner_frames + 2 : (unsigned)frame + 1;
	return become(wait, LIBCXX, lock, state_at + sizeof(state) - lock,
		      drains || site_find(site, "ZNSt3__1*lock_shared*", SEARCHED_FRAMES) < 0);
}

static bool has_boost_layout(const struct process_state *process, uint64_t lock, uint64_t awaited)
{
	// By condvar, the flags of which one must be set for anyone to wait there.
	static const uint32_t reasons[BOOST_CONDVARS] = {0x010001, 0x010000, 0x000100};
	uint64_t mutex = mutex_size(process), stride = mutex + CONDVAR_SIZE;
	uint32_t readers = number_at(process, lock);
	uint32_t flags = number_at(process, lock + BOOST_EXCLUSIVE) & 0xffffff;
	if (flags & ~0x010101U || !(flags & reasons[awaited]) || readers > LARGEST_TID ||
	    !readers == !(flags & 1))
		return false;
	for (uint64_t i = 0; i < BOOST_CONDVARS; i++) {
		uint64_t at = lock + BOOST_MUTEX + mutex + i * stride;
		struct mutex_image inner;
		// glibc 2.41 moved the word that holds the clock's bit.
		uint32_t bits = number_at(process, at + mutex + CONDVAR_WAITERS) |
				number_at(process, at + mutex + CONDVAR_WAITERS - 4);
		if (!mutex_read(process, at, &inner) || inner.kind || !(bits & CONDVAR_MONOTONIC))
			return false;
	}
	return true;
}

static bool is_boost(const struct site *site, struct wait *wait)
{
	uint64_t mutex = mutex_size(site->process), stride = mutex + CONDVAR_SIZE;
	for (uint64_t i = 0; i < BOOST_CONDVARS && wait->address == wait->partner + mutex; i++) {
		uint64_t lock = wait->partner - i * stride - mutex - BOOST_MUTEX;
		if (has_boost_layout(site->process, lock, i) &&
		    may_take_guarded_lock(site->task, wait->inner_frames, lock,
					  BOOST_MUTEX + mutex + BOOST_CONDVARS * stride)) {
			wait->resumes_in_place = true;
			return become(wait, BOOST, lock, BOOST_MUTEX, i > 0);
		}
	}
	return false;
}

// Where a record keeps its counts, if the waiter's condvar is one of the record's; or 0.
static uint64_t qt_counts_offset(const struct site *site, const struct wait *wait, uint64_t record)
{
	uint64_t mutex = mutex_size(site->process), word = pointer_size(site->process);
	if (wait->address - record < QT_RECORD_REACH && wait->partner - record < QT_RECORD_REACH)
		return mutex + 2ULL * CONDVAR_SIZE;
	// A QWaitCondition points to a mutex and a condvar.
	return pointer_at(site->process, record + word) == wait->partner ||
			       pointer_at(site->process, record + 2 * word) == wait->partner
		       ? QT_WRAPPED_COUNTS
		       : 0;
}

static bool is_qt(const struct site *site, struct wait *wait)
{
	int writer = site_find(site, QT_WRITE_CALLS, SEARCHED_FRAMES);
	int at = writer < 0 ? site_find(site, QT_READ_CALLS, SEARCHED_FRAMES) : writer;
	if (at < 0)
		return false;
	const struct trace_frame *frames = site->task->trace.frames.at;
	// The library may have no more use for the lock's address, but the caller has.
	for (size_t frame = (size_t)at;
	     frame < site->task->trace.frames.count && frame < (size_t)at + 3; frame++) {
		for (int i = -1; i < MAX_SAVED_REGISTERS; i++) {
			uint64_t lock = i < 0 ? task_call_argument(site->task, (unsigned)frame, 0)
					: frames[frame].known >> i & 1 ? frames[frame].saved[i]
								       : 0;
			uint64_t record = lock ? pointer_at(site->process, lock) : 0;
			uint64_t offset = record ? qt_counts_offset(site, wait, record) : 0;
			if (!offset || frame_contains(site->task, (size_t)at, lock))
				continue;
			wait->partner = offset;
			wait->inner_frames = (unsigned)at + 1;
			return become(wait, QT, lock, pointer_size(site->process), writer >= 0);
		}
	}
	wait->wants_registers = true;
	return false;
}

static bool refine(const struct site *site, struct wait *wait)
{
	return wait->family == &glibc_condvar && wait->kind == &kind_condvar && wait->partner &&
	       (is_libcxx(site, wait) || is_boost(site, wait) || is_qt(site, wait));
}

static struct lock_rule *seek(struct reading *ret, uint64_t word, unsigned size, uint64_t value,
			      uint32_t readers, bool written)
{
	// Its waiters sleep on until the mutex that guards it is free too.
	ret->changing_hands = !readers && !written;
	ret->state = ret->changing_hands ? ret->state : LOCK_HELD;
	if (readers)
		reading_note(ret, "%u reader%s", readers, plural(readers));
	struct lock_rule *rule = reading_seek(ret, word, size, value, readers ?: written,
					      readers ? MODE_SHARED : MODE_EXCLUSIVE);
	rule->is_guarded = true;
	return rule;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (wait->layout == LIBCXX) {
		uint64_t word = wait->address + wait->size - sizeof(uint32_t);
		uint32_t state = number_at(ret->process, word);
		rule_calls(seek(ret, word, sizeof(state), state, state & ~WRITER_ENTERED, state),
			   wait->address,
			   LIBCXX_CALL("4lock") LIBCXX_CALL("11lock_shared")
				   LIBCXX_CALL("try_lock*"),
			   LIBCXX_CALL("6unlock") LIBCXX_CALL("13unlock_shared"));
	} else if (wait->layout == BOOST && image[BOOST_EXCLUSIVE]) {
		seek(ret, wait->address + BOOST_EXCLUSIVE, 1, 1, 0, true);
	} else if (wait->layout == BOOST) {
		uint32_t readers = image_u32(image, 0);
		seek(ret, wait->address, sizeof(readers), readers, readers, false);
	} else {
		struct qt_counts counts = {0};
		target_read(ret->process->target,
			    image_pointer(ret->process, image, 0) + wait->partner, &counts,
			    sizeof(counts));
		rule_calls(seek(ret, 0, 0, counts.readers, counts.readers, counts.writers),
			   wait->address, QT_READ_CALLS " " QT_WRITE_CALLS,
			   "ZN*ReadWriteLock*nlock*");
	}
}

const struct lock_family guarded_rwlock = {
	.needs_64_bits = true, .refine = refine, .needs_image = true, .read = inspect};
