// From the id in a lock to the thread that it means, or the reason that there is none.
#include <fcntl.h>
#include <sys/syscall.h>

#include "sampler/core.h"
#include "sampler/recent.h"
#include "sampler/sharers.h"

static struct task *find_task(const struct sampler *sampler, pid_t tid)
{
	vec_each (process, &sampler->processes) {
		struct task *task = process_task(&(*process)->state, tid);
		if (task)
			return task;
	}
	return NULL;
}

const char *read_thread_name(struct arena *arena, pid_t tid)
{
	struct proc_stat stat;
	return host_stat(&live_host, tid, &stat) ? arena_copy(arena, stat.name) : NULL;
}

static pid_t live_thread_in(const struct observed *process, pid_t pid, pid_t inner_tid)
{
	pid_t tid = process->live->foreign_ids ? host_find_thread(&live_host, pid, inner_tid)
					       : inner_tid;
	return tid && host_process_of(&live_host, tid) == pid ? tid : 0;
}

// The thread that forked lives on as the child's main thread, with the same control block.
static bool forked_this_process(pid_t tid, pid_t child)
{
	uint64_t parent_list = 0, child_list = 0;
	size_t length;
	return syscall(SYS_get_robust_list, tid, &parent_list, &length) == 0 &&
	       syscall(SYS_get_robust_list, child, &child_list, &length) == 0 && child_list &&
	       parent_list == child_list;
}

static void explain_absence(struct picture *picture, struct lock_entry *entry, pid_t inner_tid,
			    struct holder *holder)
{
	struct arena *arena = &picture->snapshot->arena;
	struct observed *process = entry->process;
	pid_t pid = process->live->target.pid, parent = process->live->parent;
	pid_t in_parent = live_thread_in(process, parent, inner_tid);
	const struct departed *departed = process_departed(&process->state, inner_tid);
	const struct task *main = process_task(&process->state, pid);
	if (in_parent && main && main->thread && main->thread->waits_for != entry->lock &&
	    main->sample.state != THREAD_EXITED && forked_this_process(in_parent, pid)) {
		holder->pid = holder->tid = pid;
		holder->evidence = EVIDENCE_INFERRED;
		holder->reason = "it held the lock when it forked this process";
		return;
	}
	holder->gone = true;
	if (in_parent) {
		holder->pid = parent;
		holder->tid = in_parent;
		holder->name = read_thread_name(arena, in_parent);
		holder->reason =
			arena_format(arena,
				     "is a thread of the parent, process %d: the lock came "
				     "over fork already locked",
				     parent);
		return;
	}
	holder->tid = departed ? departed->tid : process->live->foreign_ids ? 0 : inner_tid;
	holder->reason = holder->reason ?: "exited or was cancelled without unlocking it";
	if (!holder->tid) // the container's logs may still know it
		holder->reason =
			arena_format(arena, "had ns tid %d, and %s", inner_tid, holder->reason);
	if (departed) {
		holder->name = arena_copy(arena, departed->name);
		holder->last_stack = departed->stack;
	}
}

// False when we cannot tell whom the id means.
static bool identify(struct picture *picture, struct lock_entry *entry, const struct claim *claim,
		     struct holder *holder)
{
	struct observed *process = entry->process;
	if (process->core)
		return core_identify(entry, claim->inner_tid, holder);
	pid_t pid = holder->pid = process->live->target.pid;
	const struct mapping *mapping = target_mapping(&process->live->target, entry->wait.address);
	if (mapping && mapping->shared)
		return identify_sharer(picture, entry, mapping, claim->inner_tid, holder);
	const struct task *task = process_inner_task(&process->state, claim->inner_tid);
	holder->tid = task ? task->sample.tid : live_thread_in(process, pid, claim->inner_tid);
	if (holder->tid) {
		if (task && task->sample.state == THREAD_EXITED) {
			holder->gone = true;
			holder->name = arena_copy(&picture->snapshot->arena, task->name);
			holder->reason = "exited without unlocking it";
		}
		return true;
	}
	if (mapping)
		explain_absence(picture, entry, claim->inner_tid, holder);
	return mapping != NULL;
}

// It may have unlocked and exited between our reading the lock and our looking for it.
static bool is_still_claimed(const struct lock_entry *entry, const struct claim *claim)
{
	struct process_state *process = &entry->process->state;
	uint8_t image[MAX_LOCK_IMAGE];
	bool readable = entry->readable && target_read(process->target, entry->wait.address, image,
						       wait_image_size(&entry->wait));
	struct reading again = inspect_wait(process, &entry->wait, readable ? image : NULL);
	bool claimed = false;
	vec_each (other, &again.claims)
		claimed |= other->inner_tid == claim->inner_tid && other->tid == claim->tid;
	vec_free(&again.claims);
	return claimed;
}

// Whether the thread was asleep, with this stack, while the lock was read at the look's instant.
static bool slept_through_reading(const struct lock_entry *entry, const struct task *task)
{
	return (task->instant == INSTANT_UNCHANGED || task->instant == INSTANT_BLOCKED) &&
	       recent_image(entry->process, &entry->wait);
}

void picture_add_holder(struct picture *picture, struct lock_entry *entry,
			const struct claim *claim, const struct task *witness)
{
	struct holder holder = {.pid = claim->pid,
				.tid = claim->tid,
				.mode = claim->mode,
				.evidence = claim->evidence,
				.reason = claim->reason,
				.gone = claim->gone,
				.frame = -1};
	if (claim->pid && !claim->tid && !claim->inner_tid && !claim->gone) {
		if (entry->process->core)
			entry->lock->more_holders = true;
		else
			add_holding_process(picture, entry, holder);
		return;
	}
	if ((claim->inner_tid && !identify(picture, entry, claim, &holder)) ||
	    (holder.gone && !is_still_claimed(entry, claim))) {
		entry->lock->more_holders = true;
		return;
	}
	const struct task *task = holder.gone ? NULL : find_task(picture->sampler, holder.tid);
	if (task) {
		holder.actor = task->thread;
		holder.current =
			task == witness || task->sample.held || slept_through_reading(entry, task);
	}
	stack_retain(holder.last_stack);
	lock_add_holder(entry->lock, holder);
}
