#include "resolve/threads.h"

#include "resolve/coroutines.h"
#include "resolve/listening.h"
#include "resolve/tasks.h"

static const char *describe(struct arena *arena, const struct task *task)
{
	switch (task->sample.state) {
	case THREAD_EXITED:
		return "no longer running: it has exited";
	case THREAD_STOPPED:
		return "stopped by a signal or a debugger";
	case THREAD_RUNNING:
		return task->sample.starved ? "runnable but not running" : "running";
	case THREAD_UNINTERRUPTIBLE:
		return arena_format(arena, "%s, uninterruptibly", task->doing ?: "blocked");
	default:
		return arena_copy(arena, task->doing ?: "blocked");
	}
}

// A return address of zero ends a stack, but no thread starts in the call that it sleeps in.
static bool is_stack_lost(const struct task *task)
{
	const struct trace *trace = &task->trace;
	if (trace->end != TRACE_DAMAGED &&
	    (trace->end != TRACE_COMPLETE || trace->frames.count != 1))
		return false;
	const struct frame *own = stack_own_frame(task->stack);
	return own && own->runtime;
}

static void date_thread(struct actor *actor, const struct task *task)
{
	const struct resolver *resolver = resolver_process_of(task)->resolver;
	double seen_until = !task->sample.earlier ? resolver->now : task->age.seen_at;
	actor->watched_s = fmax(seen_until - task->age.watched_since, 0);
	actor->parked_s =
		resolver->single_moment ? NAN : resolver->round_began - task->age.parked_since;
	if (actor->parked_s < 0)
		actor->parked_s = 0;
}

static void describe_thread(struct arena *arena, struct thread *thread, const struct task *task)
{
	const struct sample *sample = &task->sample;
	struct actor *actor = &thread->actor;
	thread->ns_tid = task->process->target->foreign_ids ? sample->inner_tid : 0;
	thread->starved = sample->starved;
	thread->sleeping = sample->blocked &&
			   (sample->call.id == CALL_SLEEP || task->guest.sleeping) &&
			   !task->wait.family;
	thread->cpu_s = sample->counters.lacks_times ? NAN : (double)sample->counters.run_ns / 1e9;
	thread->rt_priority = sample->rt_priority;
	if (task->guest.name)
		actor->name = task->guest.name;
	else if (*sample->name || task->process->host)
		actor->name = arena_copy(arena, sample->name);
	actor->state = sample->state;
	actor->stack_is_lost = is_stack_lost(task);
	actor->housekeeper = task->guest.housekeeper;
	actor->listening = task_is_listening(task);
	actor->misgiving = task->misgiving;
	actor->doing = describe(arena, task);
	actor->watched_s = 0;
	actor->parked_s = NAN;
	if (sample->too_late && !task->wait.family && sample->call.id == CALL_FUTEX) {
		actor->state = THREAD_RUNNING; // as it was at the instant
		actor->doing = "running";
	} else if (sample->blocked || task->wait.family) {
		date_thread(actor, task);
	}
}

void refresh_thread(struct snapshot *snapshot, struct thread *thread, const struct task *task)
{
	struct actor *actor = &thread->actor;
	if (actor->waits_for) {
		date_thread(actor, task);
		return;
	}
	stack_release(actor->stack);
	actor->stack = stack_retain(task->stack);
	actor->steady &= task->age.since <= resolver_process_of(task)->resolver->built_at;
	describe_thread(&snapshot->arena, thread, task);
}

static void add_thread(struct builder *builder, struct task *task)
{
	struct snapshot *snapshot = builder->snapshot;
	struct thread *thread = snapshot_add_thread(snapshot, task->process->target->pid,
						    task->sample.tid, task->stack);
	struct actor *actor = &thread->actor;
	vec_push(&builder->members, (struct member){.task = task});
	describe_thread(&snapshot->arena, thread, task);
	if (!task->wait.family)
		return;
	actor->wait_mode = task->wait.mode;
	actor->timed = task->wait.timed;
	actor->spinning = task->wait.spinning;
	struct lock_entry *entry = builder_lock(builder, resolver_process_of(task), &task->wait);
	entry->quiet = (entry->quiet || !entry->lock->waiters.count) && task_has_slept_on(task);
	lock_add_waiter(entry->lock, actor);
}

void add_process(struct builder *builder, struct resolver_process *process)
{
	struct snapshot *snapshot = builder->snapshot;
	const struct target *target = process->state.target;
	struct process entry = {.pid = target->pid,
				.parent = target->parent,
				.name = arena_copy(&snapshot->arena, target->name),
				.followed = process->followed};
	entry.rank = target->rank;
	entry.ranks = target->ranks;
	entry.directory = arena_copy(&snapshot->arena, target->directory);
	vec_each (word, &target->argv)
		vec_push(&entry.argv, arena_copy(&snapshot->arena, *word));
	vec_each (module, &target->modules)
		vec_push(&entry.modules, (struct module_info){module->name, module->path,
							      module->build_id, module->bias});
	vec_push(&snapshot->processes, entry);
	snapshot->arch = target->arch->name;
	process->first_actor = snapshot->actors.count;
	process->with_lock_copies.count = 0;
	process->survey = (struct survey){0};
	vec_each (task, &process->state.tasks) {
		add_thread(builder, *task);
		if ((*task)->sample.locks.count)
			vec_push(&process->with_lock_copies, *task);
	}
	add_coroutines(builder, process);
}

void describe_waiters(struct builder *builder, const struct lock_entry *entry)
{
	const struct lock *lock = entry->lock;
	const char *doing = entry->reading.doing;
	vec_each (waiter, &lock->waiters)
		if (doing && lock->name &&
		    (waiter->actor->state == THREAD_PARKED ||
		     waiter->actor->state == THREAD_RUNNING))
			waiter->actor->doing =
				arena_format(&builder->snapshot->arena, "%s %s", doing, lock->name);
	lock_describe_waiters(builder->snapshot, lock);
}
