#include "scenes.h"

#include <string.h>

#include "base/intern.h"

struct snapshot *scene_create(void)
{
	struct snapshot *snapshot = snapshot_create();
	vec_push(&snapshot->processes, (struct process){.pid = 100, .name = "bank"});
	return snapshot;
}

static struct stack *scene_stack(const char *functions)
{
	VEC(struct frame) frames = {0};
	vec_push(&frames, (struct frame){.pc = 0x7f0000001000,
					 .offset = 0x1000,
					 .function = intern("futex_wait"),
					 .module = intern("libc.so.6"),
					 .runtime = true});
	AUTO_FREE char *copy = copy_string(functions);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, " ");
		size_t line = strlen(name);
		vec_push(&frames, (struct frame){.pc = 0x550000 + line,
						 .offset = line,
						 .function = intern(name),
						 .module = intern("bank"),
						 .file = intern("src/bank.c"),
						 .line = (int)line});
	}
	struct stack *stack = stack_create(frames.at, frames.count, NULL);
	vec_free(&frames);
	return stack;
}

struct actor *scene_thread(struct snapshot *snapshot, const char *name, const char *functions)
{
	struct stack *stack = scene_stack(functions);
	struct actor *thread = &snapshot_add_thread(snapshot, vec_last(&snapshot->processes)->pid,
						    (pid_t)(101 + snapshot->actors.count), stack)
					->actor;
	stack_release(stack);
	thread->name = arena_copy(&snapshot->arena, name);
	thread->state = THREAD_PARKED;
	thread->parked_s = 11520.4;
	return thread;
}

struct lock *scene_lock(struct snapshot *snapshot, const struct lock_kind *kind, const char *name)
{
	struct lock *lock = snapshot_add_lock(snapshot, kind);
	lock->name = arena_copy(&snapshot->arena, name);
	lock->pid = vec_last(&snapshot->processes)->pid;
	lock->address = 0x4000 + 64 * lock->index;
	return lock;
}

struct holder *scene_hold(struct lock *lock, struct actor *thread)
{
	lock->state = LOCK_HELD;
	lock_add_holder(lock, (struct holder){.pid = thread->pid,
					      .tid = actor_tid(thread),
					      .actor = thread,
					      .current = true,
					      .frame = -1});
	return vec_last(&lock->holders);
}

struct finding *scene_cycle(struct snapshot *snapshot, size_t length)
{
	struct finding finding = {.kind = &finding_deadlock, .summary = "Tellers wait in a ring."};
	for (size_t i = 0; i < length; i++) {
		AUTO_FREE char *teller = format_string("teller-%zu", snapshot->actors.count);
		AUTO_FREE char *account = format_string("accounts[%zu]", snapshot->locks.count);
		vec_push(&finding.actors, scene_thread(snapshot, teller, "transfer teller"));
		vec_push(&finding.locks, scene_lock(snapshot, &kind_mutex, account));
		scene_hold(finding.locks.at[i], finding.actors.at[i]);
	}
	for (size_t i = 0; i < length; i++)
		lock_add_waiter(finding.locks.at[(i + 1) % length], finding.actors.at[i]);
	vec_push(&snapshot->findings, finding);
	return vec_last(&snapshot->findings);
}

static void add_deadlock(struct snapshot *snapshot)
{
	struct finding *finding = scene_cycle(snapshot, 2);
	struct lock *lock = finding->locks.at[1];
	finding->inferred = finding->actors.at[0]->steady = true;
	lock->holders.at->evidence = EVIDENCE_INFERRED;
	lock->holders.at->reason = "it unlocks next";
	lock->holders.at->frame = 2;
	lock->detail = "recursive";
	lock->unchanged_s = 0.25;
	lock->key = UINT64_MAX;
	for (int i = 0; i < 6; i++) {
		vec_push(&finding->queued, scene_thread(snapshot, "customer", "deposit"));
		lock_add_waiter(lock, *vec_last(&finding->queued));
	}
}

static void add_orphan(struct snapshot *snapshot)
{
	struct finding finding = {.kind = &finding_orphaned, .summary = "Its holder has exited."};
	struct lock *lock = scene_lock(snapshot, &kind_mutex, NULL);
	lock->state = LOCK_HELD;
	lock_add_holder(lock, (struct holder){.tid = 77,
					      .gone = true,
					      .frame = -1,
					      .name = "quitter",
					      .reason = "it exited",
					      .last_stack = scene_stack("leave_early")});
	vec_push(&finding.locks, lock);
	vec_push(&finding.actors, scene_thread(snapshot, "heir", "inherit"));
	lock_add_waiter(lock, finding.actors.at[0]);
	vec_push(&snapshot->findings, finding);
}

static void add_stall(struct snapshot *snapshot)
{
	struct finding finding = {.kind = &finding_stall, .summary = "A reader blocks the writer."};
	finding.root = scene_thread(snapshot, "reader", "on_alarm load main");
	finding.root->doing = "blocked reading fd 0";
	finding.root->thread->ns_tid = 7;
	finding.root->thread->rt_priority = 50;
	finding.root->thread->cpu_s = 1.5;
	finding.root->stack->cut = intern("no unwind table");
	finding.root->stack->frames[0].signal = finding.root->stack->frames[1].inlined = true;

	struct lock *lock = scene_lock(snapshot, &kind_rwlock, "table");
	scene_hold(lock, finding.root)->mode = MODE_SHARED;
	lock_add_holder(lock, (struct holder){.pid = 900, .tid = 901, .frame = -1});
	lock->more_holders = lock->any_holder = true;
	lock->note = "3 readers";
	struct actor *writer = scene_thread(snapshot, "writer", "store");
	writer->state = THREAD_RUNNING;
	writer->timed = writer->spinning = true;
	writer->parked_s = NAN;
	writer->watched_s = 0.25;
	lock_add_waiter(lock, writer);
	vec_push(&finding.locks, lock);
	vec_push(&finding.actors, writer);
	vec_push(&snapshot->findings, finding);
}

struct snapshot *scene_everything(void)
{
	struct snapshot *snapshot = scene_create();
	snapshot->time = 1700000000.123456;
	snapshot->watched_s = 0.25;
	snapshot->host = "db-7";
	snapshot->arch = "x86_64";
	vec_push(&snapshot->processes.at->modules,
		 (struct module_info){"bank", "/opt/bank", "0badc0de", 0x550000});
	add_deadlock(snapshot);
	add_orphan(snapshot);
	struct lock *condvar = scene_lock(snapshot, &kind_condvar, "has_work");
	condvar->mutex = scene_lock(snapshot, &kind_mutex, "pool");
	condvar->mutex->state = LOCK_FREE;
	lock_add_waiter(condvar, scene_thread(snapshot, "worker", "take_job"));

	vec_push(&snapshot->processes,
		 (struct process){.pid = 200, .parent = 100, .name = "audit", .followed = true});
	add_stall(snapshot);
	snapshot_warn(snapshot, "audit has no symbols");
	snapshot_arrange(snapshot);
	return snapshot;
}

char *scene_render(void (*write)(FILE *, const struct snapshot *), const struct snapshot *snapshot)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		abort();
	write(out, snapshot);
	fclose(out);
	return text;
}
