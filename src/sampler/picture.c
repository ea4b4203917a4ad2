#include "sampler/picture.h"

#include <string.h>

#include "analysis/findings.h"
#include "base/clock.h"
#include "base/text.h"
#include "sampler/capture.h"
#include "sampler/core.h"
#include "sampler/recent.h"

static const char *describe(struct arena *arena, const struct task *task)
{
	switch (task->sample.state) {
	case THREAD_EXITED:
		return "no longer running: it has exited";
	case THREAD_STOPPED:
		return "stopped by a signal or a debugger";
	case THREAD_RUNNING:
		return task->starved ? "runnable but not running" : "running";
	case THREAD_UNINTERRUPTIBLE:
		return arena_format(arena, "%s, uninterruptibly", task->doing ?: "blocked");
	default:
		return arena_copy(arena, task->doing ?: "blocked");
	}
}

// One that is awake in such a call is on its way in or out, unless the call also moves data.
static bool is_listening(const struct task *task)
{
	enum syscall_id call = task->sample.call.id;
	if (task->sample.blocked)
		return task->sample.state == THREAD_PARKED && syscall_listens(call);
	if (task->sample.state != THREAD_RUNNING)
		return false;
	if (call != CALL_NONE)
		return syscall_listens(call) && call != CALL_READ && call != CALL_RECEIVE &&
		       call != CALL_MESSAGE && call != CALL_ASYNC_IO;
	const struct frame *top = task->stack->count ? task->stack->frames : NULL;
	return top && top->runtime &&
	       name_matches(top->function, "*epoll_wait *epoll_pwait* poll *_poll ppoll *_ppoll "
					   "select *_select pselect *_pselect");
}

static void add_thread(struct picture *picture, struct task *task)
{
	struct snapshot *snapshot = picture->snapshot;
	struct actor *thread = &snapshot_add_thread(snapshot, task->process->target->pid,
						    task->sample.tid, task->stack)
					->actor;
	vec_push(&picture->tasks, task);
	task->thread = thread;
	thread->thread->ns_tid = observed_of(task)->live->foreign_ids ? task->sample.inner_tid : 0;
	if (*task->name || !observed_of(task)->core)
		thread->name = arena_copy(&snapshot->arena, task->name);
	thread->state = task->sample.state;
	thread->thread->starved = task->starved;
	thread->listening = is_listening(task);
	thread->thread->sleeping =
		task->sample.blocked && task->sample.call.id == CALL_SLEEP && !task->wait.family;
	thread->thread->cpu_s =
		task->activity.lacks_times ? NAN : (double)task->activity.run_ns / 1e9;
	thread->thread->rt_priority = task->rt_priority;
	thread->doing = describe(&snapshot->arena, task);
	if (task->sample.blocked || task->wait.family) {
		thread->watched_s = picture->sampler->now - task->watched_from;
		thread->parked_s = picture->taken_at - task->parked_since;
		if (thread->parked_s < 0)
			thread->parked_s = 0;
	}
	if (!task->wait.family)
		return;
	thread->wait_mode = task->wait.mode;
	thread->timed = task->wait.timed;
	thread->spinning = task->wait.spinning;
	lock_add_waiter(picture_lock(picture, observed_of(task), &task->wait)->lock, thread);
}

static void add_process(struct picture *picture, struct observed *process)
{
	struct snapshot *snapshot = picture->snapshot;
	struct live_target *live = process->live;
	struct process entry = {.pid = live->target.pid,
				.parent = live->parent,
				.name = arena_copy(&snapshot->arena, live->name),
				.followed = process->followed};
	vec_each (module, &live->target.modules)
		vec_push(&entry.modules, (struct module_info){module->name, module->path,
							      module->build_id, module->bias});
	vec_push(&snapshot->processes, entry);
	snapshot->arch = live->target.arch->name;
	vec_each (task, &process->state.tasks) {
		(*task)->thread = NULL;
		(*task)->checked = false;
		picture->frozen |= (*task)->sample.held;
		if ((*task)->stack && ((*task)->sample.state != THREAD_EXITED ||
				       (*task)->sample.tid == live->target.pid))
			add_thread(picture, *task);
	}
}

// A frozen cgroup wakes its threads and parks them again, still inside their calls.
static bool is_asleep_in_its_call(const struct task *task)
{
	char where[64];
	return proc_read(observed_of(task)->live->task_fd, where, sizeof(where), "%d/wchan",
			 task->sample.tid) <= 0 ||
	       !name_matches(where, "*freezer* *refrigerator* get_signal*");
}

// A thread that was caught waiting after the lock last changed cannot have had it since. Without a
// count of hand-overs we may have missed a change, and only watching makes that unlikely.
static bool has_kept_polling(const struct sampler *sampler, const struct task *task)
{
	const struct actor *thread = task->thread;
	double settle_s = sampler->options.settle_s, unchanged_s = thread->waits_for->unchanged_s;
	return sampler->now - task->polled_at < unchanged_s &&
	       (task->wait.counts_handovers ||
		(settle_s > 0 && thread->watched_s >= settle_s && unchanged_s >= settle_s));
}

static bool is_steady(struct picture *picture, struct actor *thread)
{
	struct sampler *sampler = picture->sampler;
	struct task *task = picture->tasks.at[thread->index];
	if (task->checked)
		return thread->steady;
	task->checked = true;
	if (thread->waits_for && task->wait.polling)
		thread->steady = observed_of(task)->core ? core_keeps_polling(task)
							 : has_kept_polling(sampler, task);
	else if (task->sample.held)
		thread->steady = task->sample.blocked || task->resuming;
	else
		thread->steady = task_has_stayed(sampler, task);
	return thread->steady;
}

// Only holders and one waiter in each mode can take part in a proof, so only they are checked.
static void check_steadiness(struct picture *picture, struct lock *lock)
{
	enum { TRIES = 4 };
	vec_each (holder, &lock->holders)
		if (holder->actor && is_steady(picture, holder->actor) && !holder->actor->spinning)
			holder->current = true;
	if (lock->kind->role == ROLE_EVENT && lock->state != LOCK_INVALID)
		return;
	int tries[2][2] = {{0}};
	bool any = false;
	vec_each (waiter, &lock->waiters) {
		struct actor *thread = waiter->actor;
		int *tried = &tries[thread->wait_mode][thread->timed];
		if ((*tried)++ >= TRIES || !is_steady(picture, thread))
			continue;
		*tried = TRIES;
		any = true;
		if (lock->state == LOCK_FREE &&
		    !is_asleep_in_its_call(picture->tasks.at[thread->index])) {
			thread->state = THREAD_STOPPED;
			thread->doing = "frozen with its cgroup";
		}
	}
	// Its waiters may have left, and the memory been freed, since we saw them.
	if (lock->state == LOCK_INVALID && !any && lock->waiters.count) {
		lock->state = LOCK_UNKNOWN;
		lock->note = NULL;
	}
}

// A lock that has changed since we read it is part of no hang.
static void exclude_from_proofs(struct picture *picture, struct lock *lock)
{
	vec_each (waiter, &lock->waiters)
		picture->tasks.at[waiter->actor->index]->checked = true;
	lock->unchanged_s = 0;
	if (lock->state == LOCK_INVALID) {
		lock->state = LOCK_UNKNOWN;
		lock->note = NULL;
	}
}

// A waiter that turns out to own the lock has got it since we saw it wait.
static void drop_stale_wait(struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		struct actor *thread = holder->actor;
		if (!thread || thread->waits_for != lock || thread->steady || thread->spinning ||
		    holder->mode == MODE_SHARED || lock->any_holder)
			continue;
		size_t kept = 0;
		vec_each (waiter, &lock->waiters)
			if (waiter->actor != thread)
				lock->waiters.at[kept++] = *waiter;
		lock->waiters.count = kept;
		thread->waits_for = NULL;
		thread->doing = "taking the lock";
	}
}

// A mutex has no owner for a moment as it changes hands. One that stays so is not a mutex.
static void resolve_doubt(const struct picture *picture, struct lock_entry *entry)
{
	struct lock *lock = entry->lock;
	double settle_s = picture->sampler->options.settle_s;
	if (!entry->reading.doubtful)
		return;
	bool lasting =
		lock_is_motionless(picture->snapshot, lock, settle_s) || core_is_at_rest(entry);
	// A signal handler can keep a thread between the two stores for as long as it likes.
	vec_each (task, &entry->process->state.tasks) {
		lasting &=
			(*task)->trace.frames.count > 0 || (*task)->sample.state == THREAD_EXITED;
		for (size_t i = 0; lasting && i < (*task)->trace.frames.count; i++)
			lasting = !(*task)->trace.frames.at[i].signal;
	}
	lock->changing_hands = !lasting;
	if (lasting)
		lock->state = LOCK_INVALID;
	else
		lock->note = NOTE_CHANGING_HANDS;
}

static void add_warnings(struct picture *picture, struct observed *process)
{
	if (process->stop_warning)
		snapshot_warn(picture->snapshot, "%s", process->stop_warning);
	if (process->stop_timeouts)
		snapshot_warn(picture->snapshot,
			      "%zu thread%s of process %d did not stop in time and ran on unread; "
			      "look at the machine's load, or for real-time threads",
			      process->stop_timeouts, plural(process->stop_timeouts),
			      process->live->target.pid);
	symbols_explain(process->state.symbols, picture->snapshot);
}

struct snapshot *picture_take(struct sampler *sampler)
{
	struct snapshot *snapshot = snapshot_create();
	struct picture picture = {
		.sampler = sampler, .snapshot = snapshot, .taken_at = clock_now()};
	snapshot->time = clock_wall();
	snapshot->watched_s = sampler->now - sampler->first_look;
	snapshot->host = sampler->host;
	vec_each (process, &sampler->processes)
		add_process(&picture, *process);
	picture_add_sought(&picture);
	picture_add_recent(&picture);

	// The proof of a cycle rests on this order: stacks, then every lock, then who has moved.
	for (size_t i = 0; i < picture.entries.count; i++)
		picture_read_lock(&picture, picture.entries.at[i]);
	vec_each (entry, &picture.entries)
		picture_infer(&picture, *entry);
	picture_apply_history(&picture);
	vec_each (entry, &picture.entries)
		if ((*entry)->bygone)
			exclude_from_proofs(&picture, (*entry)->lock);
	vec_each (entry, &picture.entries) {
		resolve_doubt(&picture, *entry);
		if (!(*entry)->bygone)
			check_steadiness(&picture, (*entry)->lock);
	}
	picture_name_locks(&picture);
	vec_each (entry, &picture.entries) {
		drop_stale_wait((*entry)->lock);
		lock_describe_waiters(snapshot, (*entry)->lock);
	}
	vec_each (process, &sampler->processes)
		add_warnings(&picture, *process);
	picture_forget_locks(&picture);
	vec_free(&picture.tasks);

	snapshot_arrange(snapshot);
	sampler->unproven = find_hangs(snapshot, sampler->options.settle_s).unproven_cycle;
	return snapshot;
}
