#include "store/recording_layout.h"

static void set_int(struct written_row *row, unsigned column, int number)
{
	set_number(row, column, number > 0 ? (uint64_t)number : 0);
}

static uint64_t flag(bool is_set, uint64_t bit)
{
	return is_set ? bit : 0;
}

static uint64_t actor_reference(const struct layout *layout, const struct actor *actor)
{
	return actor ? layout->threads.at[actor->index]->slot + 1 : 0;
}

static uint64_t lock_reference(const struct layout *layout, const struct lock *lock)
{
	return lock ? layout->locks.at[lock->index]->slot + 1 : 0;
}

static void put_process(struct layout *layout, const struct process *process)
{
	struct written_row *row = encoder_next_row(layout->encoder, TABLE_PROCESSES);
	set_int(row, PROCESS_PID, process->pid);
	set_int(row, PROCESS_PARENT, process->parent);
	set_text(row, PROCESS_NAME, process->name);
	set_number(row, PROCESS_FLAGS, flag(process->followed, PROCESS_FOLLOWED));
	set_text(row, PROCESS_DIRECTORY, process->directory);
	set_int(row, PROCESS_RANK, process->rank);
	set_int(row, PROCESS_RANKS, process->ranks);
	commit_row(row);
	size_t slot = row->slot;
	vec_each (word, &process->argv) {
		row = encoder_next_row(layout->encoder, TABLE_ARGUMENTS);
		set_number(row, ARGUMENT_PROCESS, slot + 1);
		set_text(row, ARGUMENT_TEXT, *word);
		commit_row(row);
	}
	vec_each (module, &process->modules) {
		row = encoder_next_row(layout->encoder, TABLE_MODULES);
		set_number(row, MODULE_PROCESS, slot + 1);
		set_text(row, MODULE_NAME, module->name);
		set_text(row, MODULE_PATH, module->path);
		set_text(row, MODULE_BUILD_ID, module->build_id);
		set_number(row, MODULE_BIAS, module->bias);
		commit_row(row);
	}
}

static void set_thread(struct written_row *row, const struct thread *thread, bool refresh_cpu)
{
	bool knows_cpu = thread->cpu_s >= 0 && thread->cpu_s * 1e3 < (double)MAX_AGE_MS;
	if (refresh_cpu || !row->values[TASK_CPU])
		set_number(row, TASK_CPU,
			   knows_cpu ? (uint64_t)llround(thread->cpu_s * 1e3) + 1 : 0);
	set_int(row, TASK_TID, thread->tid);
	set_int(row, TASK_NS_TID, thread->ns_tid);
	set_int(row, TASK_RT_PRIORITY, thread->rt_priority);
}

static void set_coroutine(struct written_row *row, const struct actor *actor)
{
	set_text(row, TASK_NOUN, actor->noun);
	set_text(row, TASK_RUNTIME, actor->runtime);
	set_number(row, TASK_ID, actor->id);
	set_int(row, TASK_ON_TID, actor->on_tid);
	set_text(row, TASK_WAIT_REASON, actor->wait_reason);
}

static void put_actor(struct layout *layout, const struct actor *actor, size_t process,
		      bool refresh_cpu)
{
	struct written_row *row = layout->threads.at[actor->index];
	set_stack(row, TASK_STACK, actor->stack);
	set_number(row, TASK_WRAPPERS, actor->wrappers);
	set_number(row, TASK_FLAGS,
		   actor->state | flag(actor->steady, TASK_STEADY) |
			   flag(actor->spinning, TASK_SPINNING) | flag(actor->timed, TASK_TIMED) |
			   flag(actor->listening, TASK_LISTENING) |
			   flag(actor->wait_mode == MODE_SHARED, TASK_SHARED) |
			   flag(actor->thread && actor->thread->starved, TASK_STARVED));
	set_text(row, TASK_DOING, actor->doing);
	set_number(row, TASK_WAITS_FOR, lock_reference(layout, actor->waits_for));
	set_age(row, TASK_PARKED, actor->parked_s);
	set_age(row, TASK_WATCHED, actor->watched_s);
	set_number(row, TASK_PROCESS, process + 1);
	set_text(row, TASK_NAME, actor->name);
	if (actor->thread)
		set_thread(row, actor->thread, refresh_cpu);
	else
		set_coroutine(row, actor);
	commit_row(row);
}

static void put_holder(struct layout *layout, const struct lock *lock, size_t position)
{
	const struct holder *holder = &lock->holders.at[position];
	uint64_t reference = lock_reference(layout, lock);
	struct written_row *row =
		encoder_row_for(layout->encoder, TABLE_HOLDERS, reference << 32 | position);
	set_number(row, HOLDER_THREAD, actor_reference(layout, holder->actor));
	set_number(row, HOLDER_FLAGS,
		   flag(holder->current, HOLDER_CURRENT) |
			   flag(holder->evidence == EVIDENCE_INFERRED, HOLDER_INFERRED) |
			   flag(holder->mode == MODE_SHARED, HOLDER_SHARED) |
			   flag(holder->gone, HOLDER_GONE));
	bool has_frame = !holder->actor || (size_t)holder->frame < holder->actor->stack->count;
	set_int(row, HOLDER_FRAME, has_frame ? holder->frame + 1 : 0);
	set_text(row, HOLDER_REASON, holder->reason);
	set_number(row, HOLDER_LOCK, reference);
	set_number(row, HOLDER_POSITION, position);
	set_int(row, HOLDER_TID, holder->actor ? 0 : holder->tid);
	set_int(row, HOLDER_PID, holder->actor ? 0 : holder->pid);
	set_text(row, HOLDER_NAME, holder->name);
	set_stack(row, HOLDER_LAST_STACK, holder->last_stack);
	commit_row(row);
}

static void put_lock(struct layout *layout, const struct lock *lock)
{
	struct written_row *row = layout->locks.at[lock->index];
	set_number(row, SYNC_FLAGS,
		   lock->state | lock->kind->role << SYNC_ROLE_SHIFT |
			   flag(lock->any_holder, SYNC_ANY_HOLDER) |
			   flag(lock->more_holders, SYNC_MORE_HOLDERS) |
			   flag(lock->has_namesake, SYNC_NAMESAKE) |
			   flag(lock->requested, SYNC_REQUESTED));
	set_age(row, SYNC_UNCHANGED, lock->unchanged_s);
	set_text(row, SYNC_NOTE, lock->note);
	set_text(row, SYNC_KIND, lock->kind->name);
	set_text(row, SYNC_DETAIL, lock->detail);
	set_text(row, SYNC_NAME, lock->name);
	set_number(row, SYNC_MUTEX, lock_reference(layout, lock->mutex));
	set_int(row, SYNC_PID, lock->pid);
	set_number(row, SYNC_ADDRESS, lock->address);
	set_number(row, SYNC_KEY, lock->key);
	commit_row(row);
	for (size_t i = 0; i < lock->holders.count; i++)
		put_holder(layout, lock, i);
}

static void put_member(struct layout *layout, const struct written_row *finding,
		       enum member_list list, uint64_t reference)
{
	struct written_row *row = encoder_next_row(layout->encoder, TABLE_MEMBERS);
	set_number(row, MEMBER_FINDING, finding->slot + 1);
	set_number(row, MEMBER_LIST, list);
	set_number(row, MEMBER_ROW, reference);
	commit_row(row);
}

static void put_finding(struct layout *layout, const struct finding *finding)
{
	struct written_row *row = encoder_next_row(layout->encoder, TABLE_FINDINGS);
	set_number(row, FOUND_KIND, finding->kind->number);
	set_number(row, FOUND_FLAGS, flag(finding->inferred, FOUND_INFERRED));
	set_number(row, FOUND_ROOT, actor_reference(layout, finding->root));
	set_text(row, FOUND_SUMMARY, finding->summary);
	set_text(row, FOUND_NEXT, finding->next);
	set_text(row, FOUND_CAUSE, finding->kind->cause);
	commit_row(row);
	vec_each (actor, &finding->actors)
		put_member(layout, row, LIST_THREADS, actor_reference(layout, *actor));
	vec_each (lock, &finding->locks)
		put_member(layout, row, LIST_LOCKS, lock_reference(layout, *lock));
	vec_each (actor, &finding->queued)
		put_member(layout, row, LIST_QUEUED, actor_reference(layout, *actor));
}

// Threads and locks refer to each other, so all need their slots before any is written.
static void assign_rows(struct layout *layout, const struct snapshot *snapshot)
{
	struct encoder *encoder = layout->encoder;
	layout->threads.count = layout->locks.count = 0;
	vec_each (actor, &snapshot->actors)
		vec_push(&layout->threads,
			 encoder_row_for(encoder, TABLE_THREADS, actor_key(*actor)));
	vec_each (lock, &snapshot->locks)
		vec_push(&layout->locks,
			 encoder_row_for(encoder, TABLE_LOCKS, (*lock)->key ?: (*lock)->address));
}

void layout_snapshot(struct layout *layout, const struct snapshot *snapshot, bool refresh_cpu)
{
	struct written_row *row = encoder_next_row(layout->encoder, TABLE_SNAPSHOT);
	set_age(row, SNAP_TIME, snapshot->time);
	set_age(row, SNAP_WATCHED, snapshot->watched_s);
	set_text(row, SNAP_HOST, snapshot->host);
	set_text(row, SNAP_ARCH, snapshot->arch);
	set_text(row, SNAP_SAMPLER, snapshot->sampler);
	set_number(row, SNAP_FLAGS, SNAP_JUDGED);
	commit_row(row);
	vec_each (process, &snapshot->processes)
		put_process(layout, process);

	assign_rows(layout, snapshot);
	const struct process *process = NULL;
	vec_each (actor, &snapshot->actors) {
		if (!process || process->pid != (*actor)->pid)
			process = snapshot_process(snapshot, (*actor)->pid);
		if (!process) {
			layout->encoder->excess = "threads without a process";
			return;
		}
		put_actor(layout, *actor, (size_t)(process - snapshot->processes.at), refresh_cpu);
	}
	vec_each (lock, &snapshot->locks)
		put_lock(layout, *lock);
	vec_each (finding, &snapshot->findings)
		put_finding(layout, finding);
	vec_each (unseen, &snapshot->unseen) {
		row = encoder_next_row(layout->encoder, TABLE_UNSEEN);
		set_text(row, UNSEEN_WHAT, unseen->what);
		set_text(row, UNSEEN_NEXT, unseen->next);
		set_number(row, UNSEEN_SORT, unseen->sort);
		set_int(row, UNSEEN_PID, unseen->pid);
		commit_row(row);
	}
	vec_each (warning, &snapshot->warnings) {
		row = encoder_next_row(layout->encoder, TABLE_WARNINGS);
		set_text(row, WARNING_TEXT, *warning);
		commit_row(row);
	}
}

void layout_deinit(struct layout *layout)
{
	vec_free(&layout->threads);
	vec_free(&layout->locks);
}
