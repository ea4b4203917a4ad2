#include "sampler/sharers.h"

#include <fcntl.h>

#include "sampler/capture.h"

enum { MAX_LISTED_THREADS = 64 };

// The live threads that map the lock and know themselves by the owner's id.
struct suspects {
	size_t count, not_waiting;
	pid_t pid, tid;
	bool unreadable; // another has that id, and we cannot read its map
	bool stranger;	 // another has that id, and does not map the lock
};

static void add_suspect(struct picture *picture, const struct lock *lock, pid_t pid, pid_t tid,
			struct suspects *suspects)
{
	const struct observed *process = sampler_process(picture->sampler, pid);
	struct task *task = process ? process_task(&process->state, tid) : NULL;
	bool waits = task && task->thread && task->thread->waits_for == lock &&
		     (task->sample.held || task_has_stayed(picture->sampler, task));
	if (!suspects->count++ || !waits) {
		suspects->pid = pid;
		suspects->tid = tid;
	}
	suspects->not_waiting += !waits;
}

static enum mapped maps_lock(const struct sampler *sampler, pid_t pid, pid_t tid,
			     struct file_id file, uint64_t offset)
{
	const struct observed *process = sampler_process(sampler, pid);
	if (process)
		vec_each (mapping, &process->live->target.mappings)
			if (mapping_shares(mapping, file, offset))
				return MAPPED_YES;
	return host_maps_shared(&live_host, tid, file, offset);
}

static struct suspects find_suspects(struct picture *picture, const struct lock *lock,
				     const struct sharers *foreign, struct file_id file,
				     uint64_t offset, pid_t inner_tid)
{
	struct suspects suspects = {.unreadable = !foreign->whole};
	AUTO_FREE char *status = host_status(&live_host, inner_tid);
	pid_t pid = status && !proc_inner_id(status) ? host_process_of(&live_host, inner_tid) : 0;
	if (pid) {
		enum mapped mapped = maps_lock(picture->sampler, pid, inner_tid, file, offset);
		if (mapped == MAPPED_YES)
			add_suspect(picture, lock, pid, inner_tid, &suspects);
		suspects.unreadable |= mapped == MAPPED_UNKNOWN;
		suspects.stranger = mapped == MAPPED_NO;
	}
	vec_each (other, &foreign->mapping) {
		pid_t tid = host_find_thread(&live_host, *other, inner_tid);
		if (tid && host_process_of(&live_host, tid))
			add_suspect(picture, lock, *other, tid, &suspects);
	}
	for (size_t i = 0; !suspects.count && i < foreign->unreadable.count; i++) {
		pid_t tid = host_find_thread(&live_host, foreign->unreadable.at[i], inner_tid);
		suspects.unreadable |= tid && host_process_of(&live_host, tid);
	}
	return suspects;
}

bool identify_sharer(struct picture *picture, struct lock_entry *entry,
		     const struct mapping *mapping, pid_t inner_tid, struct holder *holder)
{
	struct host *host = &picture->sampler->machine;
	struct file_id file = {mapping->device, mapping->inode};
	uint64_t offset = entry->wait.address - mapping->start + mapping->offset;
	struct sharers *foreign = fd_index_foreign_sharers(host, file, offset, false);
	struct suspects found =
		find_suspects(picture, entry->lock, foreign, file, offset, inner_tid);
	// An orphan or a thread that waits for itself is a verdict, which old news cannot support.
	if (!found.not_waiting && foreign->absent != inner_tid) {
		foreign = fd_index_foreign_sharers(host, file, offset, true);
		found = find_suspects(picture, entry->lock, foreign, file, offset, inner_tid);
		foreign->absent = found.not_waiting ? 0 : inner_tid;
	}
	if (found.count > 1 ? found.not_waiting != 1 : !found.count && found.unreadable)
		return false;
	holder->pid = found.pid;
	if (!found.count) {
		holder->gone = true;
		holder->tid = entry->process->live->foreign_ids ? 0 : inner_tid;
		holder->reason = found.stranger ? "left without unlocking it: the process that has "
						  "that id now does not map this memory"
						: "exited without unlocking it";
		return true;
	}
	holder->tid = found.tid;
	holder->name = read_thread_name(&picture->snapshot->arena, found.tid);
	if (found.count > 1) {
		holder->evidence = EVIDENCE_INFERRED;
		holder->reason = "threads in several PID namespaces have the owner's id, and the "
				 "others wait for the lock";
	}
	return true;
}

static bool task_can_act(const struct task *task)
{
	return task->sample.state != THREAD_EXITED &&
	       (!task->wait.family || task->wait.timed || task->wait.kind->role == ROLE_EVENT);
}

static void add_thread(struct lock *lock, const struct task *task, struct holder holder)
{
	holder.tid = task->sample.tid;
	holder.actor = task->thread;
	holder.current = task->sample.held;
	lock_add_holder(lock, holder);
}

void add_holding_process(struct picture *picture, struct lock_entry *entry, struct holder holder)
{
	struct lock *lock = entry->lock;
	struct observed *process = sampler_process(picture->sampler, holder.pid);
	struct proc_stat stat = {0};
	if (!host_stat(&live_host, holder.pid, &stat)) {
		lock->any_holder = lock->more_holders = true;
		return;
	}
	lock->any_holder |= stat.threads > 1;
	if (!process) {
		holder.tid = holder.pid;
		holder.name = arena_copy(&picture->snapshot->arena, stat.name);
		lock_add_holder(lock, holder);
		return;
	}
	const struct process_state *state = &process->state;
	// One that can act says all there is to say of a large process.
	for (size_t i = 0; state->tasks.count > MAX_LISTED_THREADS && i < state->tasks.count; i++) {
		if (state->tasks.at[i]->thread && task_can_act(state->tasks.at[i])) {
			add_thread(lock, state->tasks.at[i], holder);
			lock->more_holders = true;
			return;
		}
	}
	size_t seen = 0;
	vec_each (task, &state->tasks) {
		seen += (*task)->thread != NULL;
		if ((*task)->thread && (*task)->sample.state != THREAD_EXITED)
			add_thread(lock, *task, holder);
	}
	// A thread may have started another between our listing them and its going to sleep.
	if (seen != (size_t)stat.threads)
		lock->any_holder = lock->more_holders = true;
}

// Those who have a descriptor cannot pass it on while they sleep. So a sweep of the host stays
// true for as long as every holder stays in a wait that began before it.
static bool sweep_is_outdated(const struct picture *picture, const struct lock *lock)
{
	double swept_at = fd_index_swept_at(&picture->sampler->machine);
	bool outdated = false;
	vec_each (holder, &lock->holders) {
		const struct task *task =
			holder->actor ? picture->tasks.at[holder->actor->index] : NULL;
		if (task && !task_can_act(task))
			outdated |= task->watched_from > swept_at;
		else if (lock->any_holder)
			return false; // no proof will rest on it
	}
	return outdated;
}

void picture_finish_lock(struct picture *picture, struct lock_entry *entry)
{
	struct sampler *sampler = picture->sampler;
	struct arena *arena = &picture->snapshot->arena;
	const struct reading *reading = &entry->reading;
	struct lock *lock = entry->lock;
	if (*reading->name)
		lock->name = arena_copy(arena, reading->name);
	bool frozen = false;
	vec_each (waiter, &lock->waiters) {
		frozen |= picture->tasks.at[waiter->actor->index]->sample.held;
		if (reading->doing && lock->name && waiter->actor->state == THREAD_PARKED)
			waiter->actor->doing =
				arena_format(arena, "%s %s", reading->doing, lock->name);
	}
	// We cannot see whether the wait of a thread that we froze has ended since.
	if (frozen && !lock->address && !sampler->hung_before_freeze)
		lock->any_holder = lock->more_holders = true;
	if (!reading->by_descriptor || lock->more_holders ||
	    !(reading->unswept || sweep_is_outdated(picture, lock)))
		return;
	lock->any_holder = lock->more_holders = true;
	vec_push(&sampler->unswept, lock);
}
