#include "sampler/core.h"

#include <errno.h>
#include <string.h>

#include "analysis/findings.h"
#include "base/clock.h"
#include "locks/families.h"
#include "sampler/capture.h"
#include "sampler/picture.h"
#include "target/calls.h"

static pid_t recorded_tid(const struct task *task, uint64_t offset)
{
	struct target *target = task->process->target;
	uint64_t block = task_pthread(task), self;
	uint32_t value;
	if (!target_read_pointer(target, block, &self) ||
	    (self != block && !target->arch->thread_record_precedes) ||
	    !target_read_u32(target, block + offset, &value))
		return 0;
	return value <= LARGEST_TID ? (pid_t)value : 0;
}

// gcore, run outside a container, lists threads by other ids than those in their locks.
static void translate_ids(struct observed *process)
{
	const struct arch *arch = process->state.target->arch;
	uint64_t offset = 0;
	for (size_t i = 0; i < ARRAY_SIZE(arch->tid_offsets); i++) {
		size_t plausible = 0;
		vec_each (task, &process->state.tasks) {
			pid_t tid = recorded_tid(*task, arch->tid_offsets[i]);
			if (tid == (*task)->sample.tid)
				return;
			plausible += tid != 0;
		}
		if (!offset && 2 * plausible > process->state.tasks.count)
			offset = arch->tid_offsets[i];
	}
	if (!offset)
		return;
	process->live->foreign_ids = true;
	vec_each (task, &process->state.tasks)
		(*task)->sample.inner_tid = recorded_tid(*task, offset);
}

// The dump interrupted every sleeping call, which left its mark in place of a result.
static bool was_asleep(const struct stopped_state *state)
{
	return state->call.id != CALL_NONE &&
	       (call_was_interrupted(state) ||
		(state->call_result == -EINTR && state->call.id != CALL_FUTEX));
}

static void add_task(struct observed *process, const struct core_thread *thread)
{
	struct task *task = task_create(&process->state, thread->tid);
	if (thread->tid == process->core->file.pid) // a core names no other thread
		memcpy(task->name, process->live->name, sizeof(task->name));
	task->sample.held = task->tried_stop = true;
	struct stopped_state state = thread->state;
	target_settle_stop(process->state.target, &state);
	task->sample.blocked = was_asleep(&state);
	task->sample.state = task->sample.blocked ? THREAD_PARKED : THREAD_RUNNING;
	task->sample.call = state.call;
	task->sample.registers = state.registers;
	vec_push(&process->state.tasks, task);
}

static void read_stack(struct sampler *sampler, struct task *task)
{
	struct target *target = task->process->target;
	do
		stack_copy_take(&task->sample.copy, target,
				task->sample.registers.value[target->arch->stack_pointer],
				task->copy_limit);
	while (!digest(sampler, task, &task->sample.copy));
	stack_copy_deinit(&task->sample.copy); // the core keeps still, so it can be read in place
	task->parked_since = NAN;
}

// Each frame takes room in the core, unless its notes give many threads the same stack.
static void read_stacks(struct sampler *sampler, struct observed *process)
{
	enum { FRAME_BYTES = 16, SPARE_FRAMES = 1 << 16 };
	uint64_t frames = 0, most = process->core->file.size / FRAME_BYTES + SPARE_FRAMES;
	vec_each (task, &process->state.tasks) {
		if (frames < most)
			read_stack(sampler, *task);
		else
			digest_without_stack(sampler, *task,
					     "the core has more frames than it has room for");
		frames += (*task)->trace.frames.count;
	}
}

static bool knows_every_id(const struct observed *process)
{
	vec_each (task, &process->state.tasks)
		if (!(*task)->sample.inner_tid)
			return false;
	return process->core->file.lists_every_thread;
}

bool core_identify(struct lock_entry *entry, pid_t inner_tid, struct holder *holder)
{
	const struct observed *process = entry->process;
	const struct core_file *file = &process->core->file;
	const struct task *task = process_inner_task(&process->state, inner_tid);
	holder->pid = file->pid;
	holder->tid = task ? task->sample.tid : process->live->foreign_ids ? 0 : inner_tid;
	if (task)
		return true;
	if (!entry->lock->is_private) {
		holder->pid = 0; // perhaps alive, in another process
		return holder->tid != 0;
	}
	// An id older than the process came over fork. If that thread was the one that forked, it
	// lives on as the main thread, which may yet unlock.
	const struct task *main = process_task(&process->state, file->pid);
	bool inherited = main && (inner_tid < main->sample.inner_tid || inner_tid == file->parent);
	if (!knows_every_id(process) ||
	    (inherited && main->thread && main->thread->waits_for != entry->lock))
		return false;
	holder->gone = true;
	if (inherited)
		holder->reason = "is no thread of this process: it exited, or the lock came over "
				 "fork already locked";
	holder->reason = holder->reason ?: "exited or was cancelled without unlocking it";
	return true;
}

bool core_omits(const struct lock_entry *entry)
{
	const struct core_target *core = entry->process->core;
	return core && entry->wait.address && !entry->readable &&
	       !core_proves_unmapped(core, entry->wait.address);
}

bool core_is_at_rest(const struct lock_entry *entry)
{
	const struct core_target *core = entry->process->core;
	if (!core || !entry->lock->is_private || core->warnings.count)
		return false;
	vec_each (task, &entry->process->state.tasks)
		if (!(*task)->sample.blocked)
			return false;
	return true;
}

bool core_keeps_polling(const struct task *task)
{
	// One that has just written its id into the lock is still inside the call that takes it.
	vec_each (holder, &task->thread->waits_for->holders)
		if (holder->actor == task->thread && holder->evidence == EVIDENCE_READ)
			return task->sample.blocked;
	return true;
}

// Threads stop one by one for a dump, so a waiter may have left the kernel's queue just before an
// unlock that would have woken it. That looks exactly like a lost wake-up.
static void warn_of_free_locks(struct snapshot *snapshot)
{
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		bool asleep = false;
		vec_each (waiter, &lock->waiters)
			asleep |= waiter->actor->state == THREAD_PARKED && !waiter->actor->timed &&
				  !waiter->actor->spinning;
		if (asleep && lock->kind->role == ROLE_LOCK && lock->state == LOCK_FREE)
			snapshot_warn(snapshot,
				      "%s is free, yet a thread sleeps on it: a lost wake-up, "
				      "unless it was released as the core was taken; a second "
				      "core or 'lockwatch dump -p' would tell",
				      lock_label(lock).text);
	}
}

// A waker changes the word before it wakes, so an unchanged word shows that none has come.
static bool nobody_was_woken(const struct observed *process)
{
	vec_each (task, &process->state.tasks) {
		struct futex_call futex = futex_call_of(&(*task)->sample.call);
		uint32_t word;
		if (!(*task)->sample.blocked || !futex.waiting ||
		    !target_read_u32(process->state.target, futex.address, &word) ||
		    word != futex.expected)
			return false;
	}
	return knows_every_id(process);
}

struct snapshot *core_look(struct sampler *sampler, struct observed *process)
{
	const struct core_target *core = process->core;
	vec_each (thread, &core->file.threads)
		add_task(process, thread);
	translate_ids(process);
	read_stacks(sampler, process);
	vec_each (each, &process->state.tasks)
		revisit_wait(*each, &(*each)->wait);

	struct snapshot *snapshot = picture_take(sampler);
	if (nobody_was_woken(process))
		find_hangs_at_rest(snapshot);
	snapshot->time = core->file.written_at;
	snapshot->host = NULL;
	snapshot->watched_s = NAN;
	vec_each (thread, &snapshot->actors)
		(*thread)->thread->cpu_s = NAN;
	vec_each (warning, &core->warnings)
		snapshot_warn(snapshot, "%s", *warning);
	warn_of_free_locks(snapshot);
	return snapshot;
}

struct sampler *core_sampler_create(struct core_target *core, const struct sampler_options *options)
{
	struct sampler *sampler = sampler_create(options);
	sampler->options.stop = STOP_NONE;
	sampler->options.settle_s = 0;
	sampler->options.symbols.saved = true;
	sampler->now = sampler->first_look = clock_now();
	struct observed *process = observed_create(sampler, &core->process);
	process->core = core;
	vec_push(&sampler->processes, process);
	return sampler;
}

struct error *sample_core(const struct core_paths *paths, const struct sampler_options *options,
			  struct snapshot **ret)
{
	struct core_target *core;
	struct error *error = core_target_open(paths, &core);
	if (error)
		return error;
	struct sampler *sampler = core_sampler_create(core, options);
	error = sampler_check_locks(sampler);
	if (!error)
		*ret = core_look(sampler, sampler->processes.at[0]);
	sampler_destroy(sampler);
	return error;
}
