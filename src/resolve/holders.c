#include "resolve/holders.h"

#include "os/process_tree.h"
#include "resolve/sharers.h"

static const char LEFT_IT_LOCKED[] = "exited or was cancelled without unlocking it";

static const struct task *find_task(const struct resolver *resolver, pid_t pid, pid_t tid)
{
	const struct resolver_process *process = resolver_find(resolver, pid);
	return process ? process_task(&process->state, tid) : NULL;
}

static pid_t live_thread_in(const struct process_state *process, pid_t pid, pid_t inner_tid)
{
	pid_t tid = process->target->foreign_ids ? host_find_thread(process->host, pid, inner_tid)
						 : inner_tid;
	return tid && host_process_of(process->host, tid) == pid ? tid : 0;
}

// The thread that forked lives on as the child's main thread, which may yet unlock.
static bool main_thread_may_hold(const struct builder *builder, const struct lock_entry *entry)
{
	const struct process_state *process = &entry->process->state;
	const struct task *main = process_task(process, process->target->pid);
	return main && main->sample.state != THREAD_EXITED &&
	       builder_actor(builder, main)->waits_for != entry->lock;
}

// It keeps its control block too.
static bool forked_this_process(const struct process_state *process, pid_t tid)
{
	uint64_t list = host_robust_list(process->host, tid);
	return list && list == host_robust_list(process->host, process->target->pid);
}

static void explain_absence(struct builder *builder, struct lock_entry *entry, pid_t inner_tid,
			    struct holder *holder)
{
	struct arena *arena = &builder->snapshot->arena;
	const struct process_state *process = &entry->process->state;
	const struct target *target = process->target;
	pid_t in_parent = live_thread_in(process, target->parent, inner_tid);
	const struct departed *departed = process_departed(process, inner_tid);
	if (in_parent && main_thread_may_hold(builder, entry) &&
	    forked_this_process(process, in_parent)) {
		holder->tid = target->pid;
		holder->evidence = EVIDENCE_INFERRED;
		holder->reason = "it held the lock when it forked this process";
		return;
	}
	holder->gone = true;
	if (in_parent) {
		holder->pid = target->parent;
		holder->tid = in_parent;
		holder->name = read_thread_name(arena, process->host, in_parent);
		holder->reason =
			arena_format(arena,
				     "is a thread of the parent, process %d: the lock came "
				     "over fork already locked",
				     target->parent);
		return;
	}
	holder->tid = departed ? departed->tid : target->foreign_ids ? 0 : inner_tid;
	holder->reason = holder->reason ?: LEFT_IT_LOCKED;
	if (!holder->tid) // the container's logs may still know it
		holder->reason =
			arena_format(arena, "had ns tid %d, and %s", inner_tid, holder->reason);
	if (departed) {
		holder->name = arena_copy(arena, departed->name);
		holder->last_stack = departed->stack;
	}
}

// With no host to ask, an id that is none of the process's own may be anyone's.
static bool explain_absence_unaided(const struct builder *builder, const struct lock_entry *entry,
				    pid_t inner_tid, struct holder *holder)
{
	const struct process_state *process = &entry->process->state;
	const struct target *target = process->target;
	holder->tid = target->foreign_ids ? 0 : inner_tid;
	if (!entry->lock->is_private) {
		holder->pid = 0; // perhaps alive, in another process
		return holder->tid != 0;
	}
	// An id older than the process came over fork.
	const struct task *main = process_task(process, target->pid);
	bool inherited =
		main && (inner_tid < main->sample.inner_tid || inner_tid == target->parent);
	if (target->lacks_threads || (inherited && main_thread_may_hold(builder, entry)))
		return false;
	holder->gone = true;
	holder->reason = inherited ? "is no thread of this process: it exited, or the lock came "
				     "over fork already locked"
				   : holder->reason ?: LEFT_IT_LOCKED;
	return true;
}

// False when we cannot tell whom the id means.
static bool identify(struct builder *builder, struct lock_entry *entry, pid_t inner_tid,
		     struct holder *holder)
{
	const struct process_state *process = &entry->process->state;
	holder->pid = process->target->pid;
	const struct mapping *mapping = target_mapping(process->target, entry->wait.address);
	if (process->host && mapping && mapping->shared)
		return identify_sharer(builder, entry, mapping, inner_tid, holder);
	const struct task *task = process_inner_task(process, inner_tid);
	if (task) {
		holder->tid = task->sample.tid;
		if (task->sample.state == THREAD_EXITED) {
			holder->gone = true;
			holder->name = arena_copy(&builder->snapshot->arena, task->sample.name);
			holder->reason = "exited without unlocking it";
		}
		return true;
	}
	if (!process->host)
		return explain_absence_unaided(builder, entry, inner_tid, holder);
	holder->tid = live_thread_in(process, holder->pid, inner_tid);
	if (!holder->tid && mapping)
		explain_absence(builder, entry, inner_tid, holder);
	return holder->tid || mapping;
}

// It may have unlocked and exited between our reading the lock and our searching for it.
static bool is_still_claimed(const struct lock_entry *entry, const struct claim *claim)
{
	uint8_t image[MAX_LOCK_IMAGE];
	bool readable =
		entry->readable && target_read(entry->process->state.target, entry->copy.address,
					       image, entry->copy.size);
	struct reading again = entry_inspect(entry, readable ? image : NULL);
	bool claimed = false;
	vec_each (other, &again.claims)
		claimed |= other->inner_tid == claim->inner_tid && other->tid == claim->tid;
	vec_free(&again.claims);
	return claimed;
}

static bool spans(const struct sample *sample, uint64_t moment)
{
	return sample->held || (sample->moment < moment && moment < sample->until);
}

void add_claimed_holder(struct builder *builder, struct lock_entry *entry,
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
		add_holding_process(builder, entry, holder);
		return;
	}
	if ((claim->inner_tid && !identify(builder, entry, claim->inner_tid, &holder)) ||
	    (holder.gone && !is_still_claimed(entry, claim))) {
		entry->lock->more_holders = true;
		return;
	}
	const struct task *task =
		holder.gone ? NULL : find_task(builder->resolver, holder.pid, holder.tid);
	if (task) {
		holder.actor = builder_actor(builder, task);
		holder.frame = claim->frame <= task->stack->count ? (int)claim->frame - 1 : -1;
		holder.current = holder.frame >= 0 || task == witness || entry->quiet ||
				 spans(&task->sample, entry->copy.moment);
	}
	stack_retain(holder.last_stack);
	lock_add_holder(entry->lock, holder);
}
