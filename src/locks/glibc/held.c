#include "locks/glibc/held.h"

#include <linux/futex.h>

enum { MAX_SPINS = 32767, MAX_CONDVAR_USERS = 1 << 16 };
enum { WRITE_PHASE = 1, WRITE_HELD = 3, ONE_READER = 8 };

static bool is_alive(const struct process_state *process, uint32_t inner_tid)
{
	const struct task *task = inner_tid ? process_inner_task(process, (pid_t)inner_tid) : NULL;
	return task && task->sample.state != THREAD_EXITED;
}

static bool is_list_link(const struct process_state *process, uint64_t pointer)
{
	// The low bit marks priority inheritance.
	return pointer > UINT16_MAX && pointer % pointer_size(process) <= 1;
}

enum likeness mutex_likeness(const struct process_state *process, const uint8_t *image)
{
	struct mutex_image mutex = mutex_from_bytes(process, image);
	if (!mutex.word || !mutex.owner || !mutex_is_well_formed(&mutex))
		return LIKE_NOTHING;
	uint32_t owner = mutex_owner(&mutex), type = mutex.kind & MUTEX_TYPE_MASK;
	bool robust = mutex.kind & MUTEX_ROBUST;
	bool counts = type == MUTEX_RECURSIVE ||
		      mutex.kind & (MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT);
	if ((counts && !mutex.count) || (type != MUTEX_RECURSIVE && mutex.count > 1) ||
	    !mutex.users || mutex.users > MAX_CONDVAR_USERS ||
	    mutex.spins > (type == MUTEX_ADAPTIVE ? MAX_SPINS : 0) ||
	    (robust && !(is_list_link(process, mutex.robust_list[0]) &&
			 is_list_link(process, mutex.robust_list[1]))))
		return owner ? LIKE_HELD : LIKE_NOTHING;
	if (!owner)
		return robust && mutex.word & FUTEX_OWNER_DIED ? LIKE_ORPHAN : LIKE_NOTHING;
	bool users_fit = mutex.kind & MUTEX_SHARED || mutex.users <= process->tasks.count;
	return (mutex.owner == owner || mutex.owner == MUTEX_INCONSISTENT) && users_fit &&
			       is_alive(process, owner)
		       ? LIKE_OWNED
		       : LIKE_HELD;
}

static bool is_rwlock(const struct rwlock_image *lock)
{
	return lock->writer <= LARGEST_TID && lock->shared <= 1 && lock->flags <= 2 &&
	       !lock->stray_bits;
}

// The old layout's first word is zero at rest, and the new one's is not while anyone holds it.
static bool has_old_layout(const struct rwlock_image *lock)
{
	return !lock->word && (lock->writers || lock->writer || lock->old_queues);
}

enum likeness rwlock_likeness(const struct process_state *process, const uint8_t *image)
{
	struct rwlock_image lock = rwlock_from_bytes(process, image);
	if (!is_rwlock(&lock))
		return LIKE_NOTHING;
	if (has_old_layout(&lock))
		return LIKE_HELD;
	if (lock.phase_futex > 3 || lock.writers_futex > 3 || lock.old_queues)
		return LIKE_NOTHING;
	if (!(lock.word & WRITE_PHASE))
		return lock.word >= ONE_READER ? LIKE_HELD : LIKE_NOTHING;
	if ((lock.word & WRITE_HELD) != WRITE_HELD || !(lock.phase_futex & lock.writers_futex & 1))
		return LIKE_NOTHING;
	bool queue_fits = lock.shared ||
			  lock.word / ONE_READER + (uint64_t)lock.writers < process->tasks.count;
	return queue_fits && is_alive(process, lock.writer) ? LIKE_OWNED : LIKE_HELD;
}

const struct lock_kind *guess_lock_kind(const struct process_state *process, const uint8_t *image)
{
	struct mutex_image mutex = mutex_from_bytes(process, image);
	struct rwlock_image rwlock = rwlock_from_bytes(process, image);
	if (rwlock_likeness(process, image) == LIKE_OWNED)
		return &kind_rwlock;
	// A rwlock that was last written leaves 1, 0, 1, 0: like a mutex, but with no user.
	if (mutex_is_well_formed(&mutex) && (mutex.users || (!mutex.owner && !mutex.count)))
		return &kind_mutex;
	return is_rwlock(&rwlock) && (rwlock.phase_futex <= 3 || has_old_layout(&rwlock))
		       ? &kind_rwlock
		       : NULL;
}

struct wait wait_for_image(const struct process_state *process, const struct lock_kind *kind,
			   uint64_t address, const uint8_t *image)
{
	struct wait wait = {0};
	if (kind == &kind_mutex) {
		wait_for_mutex(process, &wait, address);
		return wait;
	}
	struct rwlock_image lock = rwlock_from_bytes(process, image);
	wait.family = &glibc_rwlock;
	wait.layout = has_old_layout(&lock) ? RWLOCK_BEFORE_2_25 : RWLOCK_SINCE_2_25;
	wait_on(&wait, &kind_rwlock, address, rwlock_size(process));
	return wait;
}
