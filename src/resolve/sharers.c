#include "resolve/sharers.h"

#include "analysis/events.h"
#include "base/text.h"
#include "os/cgroups.h"
#include "os/fd_index.h"

enum { MAX_LISTED_THREADS = 64, MAX_LISTINGS = 8 };

const char *read_thread_name(struct arena *arena, const struct host *host, pid_t tid)
{
	struct proc_stat stat;
	return host_stat(host, tid, &stat) ? arena_copy(arena, stat.name) : NULL;
}

// The live threads that map the lock and know themselves by the owner's id.
struct candidates {
	struct builder *builder;
	struct lock_entry *entry;
	struct file_id file;
	uint64_t offset;
	size_t count, not_waiting;
	pid_t pid, tid;
	bool unreadable; // another has that id, and we cannot read its map
	bool stranger;	 // another has that id, and does not map the lock
};

static void add_candidate(struct candidates *found, pid_t pid, pid_t tid)
{
	const struct resolver_process *process = resolver_find(found->builder->resolver, pid);
	const struct task *task = process ? process_task(&process->state, tid) : NULL;
	struct actor *actor = task ? builder_actor(found->builder, task) : NULL;
	bool waits = actor && actor->waits_for == found->entry->lock;
	if (waits)
		vec_push(&found->entry->assumed_waiting, actor);
	if (!found->count++ || !waits) {
		found->pid = pid;
		found->tid = tid;
	}
	found->not_waiting += !waits;
}

static enum mapped maps_lock(const struct candidates *found, pid_t pid, pid_t tid)
{
	const struct resolver_process *process = resolver_find(found->builder->resolver, pid);
	if (process)
		vec_each (mapping, &process->state.target->mappings)
			if (mapping_shares(mapping, found->file, found->offset))
				return MAPPED_YES;
	return host_maps_shared(found->entry->process->state.host, tid, found->file, found->offset);
}

static struct candidates find_candidates(struct candidates found, const struct sharers *foreign,
					 pid_t inner_tid)
{
	const struct host *host = found.entry->process->state.host;
	found.entry->assumed_waiting.count = 0;
	found.unreadable = !foreign->whole;
	AUTO_FREE char *status = host_status(host, inner_tid);
	pid_t pid = status && !proc_inner_id(status) ? host_process_of(host, inner_tid) : 0;
	if (pid) {
		enum mapped mapped = maps_lock(&found, pid, inner_tid);
		if (mapped == MAPPED_YES)
			add_candidate(&found, pid, inner_tid);
		found.unreadable |= mapped == MAPPED_UNKNOWN;
		found.stranger = mapped == MAPPED_NO;
	}
	vec_each (other, &foreign->mapping) {
		pid_t tid = host_find_thread(host, *other, inner_tid);
		if (tid && host_process_of(host, tid))
			add_candidate(&found, *other, tid);
	}
	for (size_t i = 0; !found.count && i < foreign->unreadable.count; i++) {
		pid_t tid = host_find_thread(host, foreign->unreadable.at[i], inner_tid);
		found.unreadable |= tid && host_process_of(host, tid);
	}
	if (found.count < 2)
		found.entry->assumed_waiting.count = 0;
	return found;
}

bool identify_sharer(struct builder *builder, struct lock_entry *entry,
		     const struct mapping *mapping, pid_t inner_tid, struct holder *holder)
{
	struct host *host = entry->process->state.host;
	struct candidates none = {.builder = builder,
				  .entry = entry,
				  .file = {mapping->device, mapping->inode},
				  .offset = entry->wait.address - mapping->start + mapping->offset};
	struct sharers *foreign = fd_index_foreign_sharers(host, none.file, none.offset, false);
	struct candidates found = find_candidates(none, foreign, inner_tid);
	// An orphan or a thread that waits for itself is a verdict, which old news cannot support.
	if (!found.not_waiting && foreign->absent != inner_tid) {
		foreign = fd_index_foreign_sharers(host, none.file, none.offset, true);
		found = find_candidates(none, foreign, inner_tid);
		foreign->absent = found.not_waiting ? 0 : inner_tid;
	}
	if (found.count > 1 ? found.not_waiting != 1 : !found.count && found.unreadable)
		return false;
	holder->pid = found.pid;
	if (!found.count) {
		holder->gone = true;
		holder->tid = entry->process->state.target->foreign_ids ? 0 : inner_tid;
		holder->reason = found.stranger ? "left without unlocking it: the process that has "
						  "that id now does not map this memory"
						: "exited without unlocking it";
		return true;
	}
	holder->tid = found.tid;
	holder->name = read_thread_name(&builder->snapshot->arena, host, found.tid);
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

static void add_thread(struct builder *builder, struct lock *lock, const struct task *task,
		       struct holder holder)
{
	holder.tid = task->sample.tid;
	holder.actor = builder_actor(builder, task);
	holder.current = task->sample.held;
	lock_add_holder(lock, holder);
}

// Once for each snapshot, since a process may have a pipe for each of its threads.
static void survey(struct resolver_process *process)
{
	const struct process_state *state = &process->state;
	struct proc_stat stat;
	if (process->survey.done)
		return;
	process->survey.done = true;
	// A thread may have started another between our listing them and its going to sleep.
	process->survey.has_every_thread = host_stat(state->host, state->target->pid, &stat) &&
					   (size_t)stat.threads == state->tasks.count;
	for (size_t i = 0; i < state->tasks.count && !process->survey.free_thread; i++)
		if (task_can_act(state->tasks.at[i]))
			process->survey.free_thread = state->tasks.at[i];
}

static void add_threads(struct builder *builder, struct lock *lock,
			struct resolver_process *process, struct holder holder)
{
	const struct process_state *state = &process->state;
	struct survey *known = &process->survey;
	size_t count = state->tasks.count;
	survey(process);
	lock->any_holder |= count > 1 || !known->has_every_thread;
	lock->more_holders |= !known->has_every_thread;
	// One that can act says all there is to say of a large process. So does one that waits for
	// all the others, which keeps a pipe for each thread from listing every thread for each.
	bool large = count > MAX_LISTED_THREADS;
	if (large && (known->free_thread || known->listings >= MAX_LISTINGS)) {
		add_thread(builder, lock, known->free_thread ?: known->stand_in ?: state->tasks.at[0], holder);
		lock->more_holders |= known->free_thread || !known->stand_in;
		return;
	}
	known->listings++;
	vec_each (task, &state->tasks)
		if ((*task)->sample.state != THREAD_EXITED)
			add_thread(builder, lock, *task, holder);
	if (!known->stand_in && lock->waiters.count && lock->waiters.at->actor->pid == holder.pid)
		known->stand_in = builder_task(builder, lock->waiters.at->actor);
}

void add_holding_process(struct builder *builder, struct lock_entry *entry, struct holder holder)
{
	struct lock *lock = entry->lock;
	const struct host *host = entry->process->state.host;
	struct resolver_process *process = resolver_find(builder->resolver, holder.pid);
	struct proc_stat stat;
	if (!host || (!process && !host_stat(host, holder.pid, &stat))) {
		lock->any_holder = lock->more_holders = true;
		return;
	}
	if (!process) {
		lock->any_holder |= stat.threads > 1;
		holder.tid = holder.pid;
		holder.name = arena_copy(&builder->snapshot->arena, stat.name);
		lock_add_holder(lock, holder);
		return;
	}
	add_threads(builder, lock, process, holder);
}

static bool is_waiting_process(const struct lock *lock, pid_t pid)
{
	vec_each (waiter, &lock->waiters)
		if (waiter->actor->pid == pid)
			return true;
	return false;
}

void weigh_shared_event(struct builder *builder, struct lock_entry *entry)
{
	const struct resolver_options *options = &builder->resolver->options;
	struct process_state *state = &entry->process->state;
	struct lock *lock = entry->lock;
	if (lock->is_private || !lock->address || lock->kind->role != ROLE_EVENT || !state->host ||
	    !lock->waiters.count || !waits_for_event(lock->waiters.at->actor) ||
	    (options->brief && !has_lasted(lock->waiters.at->actor, options->settle_s)))
		return;
	const struct mapping *mapping = target_mapping(state->target, lock->address);
	const pid_list *sharers =
		fd_index_sharers(state->host, (struct file_id){mapping->device, mapping->inode},
				 lock->address - mapping->start + mapping->offset);
	size_t others = 0, halted = 0;
	vec_each (pid, sharers) {
		others += !is_waiting_process(lock, *pid);
		halted += !is_waiting_process(lock, *pid) && halted + 1 == others &&
			  host_is_halted(state->host, *pid);
	}
	for (size_t i = 0; others && halted == others && i < sharers->count; i++)
		if (!is_waiting_process(lock, sharers->at[i]))
			add_holding_process(builder, entry,
					    (struct holder){.pid = sharers->at[i],
							    .evidence = EVIDENCE_INFERRED,
							    .reason = "it maps that memory",
							    .frame = -1});
	lock->any_holder = lock->more_holders = true;
	// A named semaphore is more often a lock than a queue.
	bool named = name_matches(mapping->path, "*/sem.*");
	lock->awaits_answer = named || (!others && state->tasks.count <= lock->waiters.count);
	if (lock->awaits_answer)
		lock->advice = others ? "look for its taker among the processes that map it, as "
					"lsof lists them"
				      : "no other process has it mapped, so whoever should post it "
					"may have died: make it anew";
}

// Those who have a descriptor cannot pass it on while they sleep. So a sweep of the host stays
// true for as long as every holder stays in a wait that began before it.
static bool sweep_is_outdated(const struct builder *builder, const struct lock_entry *entry)
{
	double swept_at = fd_index_swept_at(entry->process->state.host);
	bool outdated = false;
	vec_each (holder, &entry->lock->holders) {
		const struct task *task =
			holder->actor ? builder_task(builder, holder->actor) : NULL;
		if (task && !task_can_act(task))
			outdated |= task->age.since > swept_at;
		else if (entry->lock->any_holder)
			return false; // no proof will rest on it
	}
	return outdated;
}

void weigh_kernel_wait(struct builder *builder, struct lock_entry *entry)
{
	struct resolver *resolver = builder->resolver;
	const struct reading *reading = &entry->reading;
	struct lock *lock = entry->lock;
	// We cannot see whether the wait of a thread that we hold has ended since.
	for (size_t i = 0; !lock->address && !resolver->hang_before_hold && i < lock->waiters.count;
	     i++)
		if (lock->waiters.at[i].actor->thread &&
		    builder_task(builder, lock->waiters.at[i].actor)->sample.held)
			lock->any_holder = lock->more_holders = true;
	if (!reading->by_descriptor || lock->more_holders ||
	    !(reading->unswept || sweep_is_outdated(builder, entry)))
		return;
	lock->any_holder = lock->more_holders = true;
	vec_push(&resolver->unswept, lock);
}
