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
		vec_free(&finding->actors);
		vec_free(&finding->locks);
		vec_free(&finding->queued);
	}
	vec_free(&snapshot->findings);
}

void lock_deinit(struct lock *lock)
{
	lock_drop_edges(lock);
	free(lock->holders.at);
	free(lock->waiters.at);
	*lock = (struct lock){0};
}

void process_entry_deinit(struct process *process)
{
	vec_free(&process->modules);
	vec_free(&process->argv);
}

void actor_deinit(struct actor *actor)
{
	stack_release(actor->stack);
	free(actor->holds.at);
	*actor = (struct actor){0};
}

void snapshot_release(struct snapshot *snapshot)
{
	if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) != 1)
		return;
	vec_each (process, &snapshot->processes)
		process_entry_deinit(process);
	vec_each (actor, &snapshot->actors)
		actor_deinit(*actor);
	vec_each (lock, &snapshot->locks)
		lock_deinit(*lock);
	snapshot_drop_findings(snapshot);
	vec_free(&snapshot->processes);
	vec_free(&snapshot->actors);
	vec_free(&snapshot->locks);
	vec_free(&snapshot->unseen);
	vec_free(&snapshot->warnings);
	arena_deinit(&snapshot->arena);
	free(snapshot);
}

static void add_actor(struct snapshot *snapshot, struct actor *actor, struct stack *stack)
{
	actor->stack = stack_retain(stack);
	actor->parked_s = NAN;
	actor->index = snapshot->actors.count;
	vec_push(&snapshot->actors, actor);
}

struct actor *snapshot_add_actor(struct snapshot *snapshot, const char *noun, pid_t pid,
				 uint64_t id, struct stack *stack)
{
	struct actor *actor = arena_allocate(&snapshot->arena, sizeof(*actor));
	*actor = (struct actor){.noun = noun, .pid = pid, .id = id};
	add_actor(snapshot, actor, stack);
	return actor;
}

void thread_identify(struct thread *thread, pid_t pid, pid_t tid)
{
	thread->tid = tid;
	thread->actor.noun = "thread";
	thread->actor.id = (uint64_t)tid;
	thread->actor.thread = thread;
	thread->actor.pid = pid;
}

struct thread *snapshot_add_thread(struct snapshot *snapshot, pid_t pid, pid_t tid,
				   struct stack *stack)
{
	struct thread *thread = arena_allocate(&snapshot->arena, sizeof(*thread));
	thread_identify(thread, pid, tid);
	thread->cpu_s = NAN;
	add_actor(snapshot, &thread->actor, stack);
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

void lock_add_waiter(struct lock *lock, struct actor *actor)
{
	actor->waits_for = lock;
	vec_push(&lock->waiters, (struct waiter){actor});
}

void lock_add_holder(struct lock *lock, struct holder holder)
{
	vec_push(&lock->holders, holder);
	if (holder.actor)
		vec_push(&holder.actor->holds, lock);
}

size_t snapshot_count_threads(const struct snapshot *snapshot)
{
	size_t count = 0;
	vec_each (actor, &snapshot->actors)
		count += (*actor)->thread != NULL;
	return count;
}

pid_t actor_tid(const struct actor *actor)
{
	return actor && actor->thread ? actor->thread->tid : 0;
}

uint64_t actor_key(const struct actor *actor)
{
	return actor->thread ? actor->id : actor->id ^ (uint64_t)actor->pid << 40;
}

double actor_wait_s(const struct actor *actor)
{
	return fmax(actor->parked_s, actor->watched_s);
}

const struct frame *actor_wait_site(const struct actor *actor)
{
	const struct stack *stack = actor->stack;
	for (size_t i = actor->wrappers; i < stack->count; i++)
		if (!stack->frames[i].runtime)
			return &stack->frames[i];
	return stack_own_frame(stack);
}

enum actor_activity actor_activity(const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (lock && lock->kind->role == ROLE_LOCK)
		return actor->spinning ? ACTIVITY_SPINNING : ACTIVITY_WAITING;
	if (actor->listening || actor->state == THREAD_STOPPED || actor->state == THREAD_EXITED)
		return ACTIVITY_BLOCKED;
	if (!lock || lock->kind->moves_data)
		return ACTIVITY_WORKING;
	return lock->kind->role == ROLE_EVENT || lock->kind->is_barrier ? ACTIVITY_IDLE
									: ACTIVITY_BLOCKED;
}

const struct holder *lock_holder(const struct lock *lock, const struct actor *actor)
{
	vec_each (holder, &lock->holders)
		if (holder->actor == actor)
			return holder;
	return NULL;
}

const struct holder *lock_releaser(const struct lock *lock)
{
	const struct holder *owner = lock->holders.at;
	if (!lock->any_holder || !lock->kind->anyone_may_release)
		return NULL;
	vec_each (holder, &lock->holders)
		if (holder != owner && holder->actor && holder->evidence == EVIDENCE_INFERRED &&
		    (owner->gone || owner->evidence == EVIDENCE_READ))
			return holder;
	return NULL;
}

const struct actor *lock_spinner(const struct lock *lock)
{
	const struct actor *longest = NULL;
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->spinning &&
		    (!longest || waiter->actor->watched_s > longest->watched_s))
			longest = waiter->actor;
	return longest;
}

bool actor_holds_now(const struct actor *actor, const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (holder->actor == actor && holder->current)
			return true;
	return false;
}

static int compare_waiters(const void *left, const void *right)
{
	const struct actor *a = ((const struct waiter *)left)->actor;
	const struct actor *b = ((const struct waiter *)right)->actor;
	double a_wait = actor_wait_s(a), b_wait = actor_wait_s(b);
	return COMPARE(b_wait, a_wait) ?: COMPARE(a->id, b->id);
}

void lock_arrange_waiters(struct lock *lock)
{
	vec_sort(&lock->waiters, compare_waiters);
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
		lock_arrange_waiters(lock);
	}
}

const struct process *snapshot_process(const struct snapshot *snapshot, pid_t pid)
{
	vec_each (process, &snapshot->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

bool snapshot_followed(const struct snapshot *snapshot, pid_t pid)
{
	const struct process *process = snapshot_process(snapshot, pid);
	return process && process->followed;
}

bool snapshot_has_hang(const struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings)
		if (finding->kind->is_hang)
			return true;
	return false;
}
