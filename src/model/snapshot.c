#include "model/snapshot.h"

#include <string.h>

struct snapshot *snapshot_create(void)
{
	struct snapshot *snapshot = allocate(1, sizeof(*snapshot));
	atomic_init(&snapshot->references, 1);
	snapshot->time = NAN;
	return snapshot;
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
	if (snapshot)
		atomic_fetch_add(&snapshot->references, 1);
	return snapshot;
}

void snapshot_drop_findings(struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings) {
		vec_free(&finding->threads);
		vec_free(&finding->locks);
		vec_free(&finding->queued);
	}
	vec_free(&snapshot->findings);
}

void snapshot_release(struct snapshot *snapshot)
{
	if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) != 1)
		return;
	vec_each (process, &snapshot->processes)
		vec_free(&process->modules);
	vec_each (thread, &snapshot->threads) {
		stack_release((*thread)->stack);
		vec_free(&(*thread)->holds);
	}
	vec_each (lock, &snapshot->locks) {
		vec_each (holder, &(*lock)->holders)
			stack_release(holder->last_stack);
		vec_free(&(*lock)->holders);
		vec_free(&(*lock)->waiters);
	}
	snapshot_drop_findings(snapshot);
	vec_free(&snapshot->processes);
	vec_free(&snapshot->threads);
	vec_free(&snapshot->locks);

	vec_free(&snapshot->warnings);
	arena_deinit(&snapshot->arena);
	free(snapshot);
}

struct thread *snapshot_add_thread(struct snapshot *snapshot, pid_t pid, pid_t tid,
				   struct stack *stack)
{
	struct thread *thread = arena_allocate(&snapshot->arena, sizeof(*thread));
	thread->pid = pid;
	thread->tid = tid;
	thread->stack = stack_retain(stack);
	thread->parked_s = thread->cpu_s = NAN;
	thread->index = snapshot->threads.count;
	vec_push(&snapshot->threads, thread);
	return thread;
}

struct lock *snapshot_add_lock(struct snapshot *snapshot, const struct lock_kind *kind)
{
	struct lock *lock = arena_allocate(&snapshot->arena, sizeof(*lock));
	lock->kind = kind;
	lock->index = snapshot->locks.count;
	vec_push(&snapshot->locks, lock);
	return lock;
}

void lock_restore(struct lock *lock, const char *kind, enum lock_role role, struct lock_kind *spare)
{
	lock->kind = lock_kind_stored(kind, role, lock->detail, spare);
	lock->changing_hands = lock->note && strcmp(lock->note, NOTE_CHANGING_HANDS) == 0;
}

void snapshot_warn(struct snapshot *snapshot, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const char *text = arena_vformat(&snapshot->arena, format, args);
	va_end(args);
	vec_push(&snapshot->warnings, text);
}

void lock_add_waiter(struct lock *lock, struct thread *thread)
{
	thread->waits_for = lock;
	vec_push(&lock->waiters, (struct waiter){thread});
}

void lock_add_holder(struct lock *lock, struct holder holder)
{
	vec_push(&lock->holders, holder);
	if (holder.thread)
		vec_push(&holder.thread->holds, lock);
}

double thread_wait_s(const struct thread *thread)
{
	return fmax(thread->parked_s, thread->watched_s);
}

enum thread_activity thread_activity(const struct thread *thread)
{
	const struct lock *lock = thread->waits_for;
	if (lock && lock->kind->role == ROLE_LOCK)
		return thread->spinning ? ACTIVITY_SPINNING : ACTIVITY_WAITING;
	if (thread->listening || thread->state == THREAD_STOPPED || thread->state == THREAD_EXITED)
		return ACTIVITY_BLOCKED;
	if (!lock || lock->kind->other_end)
		return ACTIVITY_WORKING;
	return lock->kind->role == ROLE_EVENT || lock->kind->is_barrier ? ACTIVITY_IDLE
									: ACTIVITY_BLOCKED;
}

const struct holder *lock_holder(const struct lock *lock, const struct thread *thread)
{
	vec_each (holder, &lock->holders)
		if (holder->thread == thread)
			return holder;
	return NULL;
}

bool thread_holds_now(const struct thread *thread, const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (holder->thread == thread && holder->current)
			return true;
	return false;
}

static int compare_waiters(const void *left, const void *right)
{
	const struct thread *a = ((const struct waiter *)left)->thread;
	const struct thread *b = ((const struct waiter *)right)->thread;
	double a_wait = thread_wait_s(a), b_wait = thread_wait_s(b);
	return COMPARE(b_wait, a_wait) ?: COMPARE(a->tid, b->tid);
}

static int compare_locks(const void *left, const void *right)
{
	const struct lock *a = *(struct lock *const *)left, *b = *(struct lock *const *)right;
	return COMPARE(a->kind->role, b->kind->role)
		       ?: COMPARE(b->waiters.count, a->waiters.count)
		       ?: COMPARE(a->address, b->address) ?: COMPARE(a->index, b->index);
}

void snapshot_arrange(struct snapshot *snapshot)
{
	vec_sort(&snapshot->locks, compare_locks);
	for (size_t i = 0; i < snapshot->locks.count; i++) {
		struct lock *lock = snapshot->locks.at[i];
		lock->index = i;
		lock->id = arena_format(&snapshot->arena, "L%zu", i + 1);
		vec_sort(&lock->waiters, compare_waiters);
	}
}

const struct process *snapshot_process(const struct snapshot *snapshot, pid_t pid)
{
	vec_each (process, &snapshot->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

bool snapshot_has_hang(const struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings)
		if (finding->kind != FINDING_STALL)
			return true;
	return false;
}
