#include "store/recording_replay.h"

#include <limits.h>
#include <sys/param.h>

#include "analysis/findings.h"
#include "analysis/unseen.h"
#include "base/intern.h"

struct replayed_lock {
	struct lock lock;
	struct lock_kind unknown_kind;
};

// These turn the file's numbers into pointers. One that fails sets the fault, and gives 0 or NULL.
static bool require(struct replay *replay, bool holds, const char *fault)
{
	if (!holds && !replay->fault)
		replay->fault = fault;
	return holds;
}

static int bounded(struct replay *replay, uint64_t value, int most)
{
	return require(replay, value <= (uint64_t)most, "a value is out of range") ? (int)value : 0;
}

static const char *text_of(struct replay *replay, uint64_t number)
{
	if (!number ||
	    !require(replay, number <= replay->decoder->texts.count, "a name is missing"))
		return NULL;
	while (replay->texts.count < number)
		vec_push(&replay->texts, NULL);
	const char **copy = &replay->texts.at[number - 1];
	if (!*copy)
		*copy = arena_copy(&replay->snapshot->arena,
				   replay->decoder->texts.at[number - 1].text);
	return *copy;
}

// The caller gets a reference.
static struct stack *stack_of(struct replay *replay, uint64_t number)
{
	if (!require(replay, number - 1 < replay->decoder->stacks.count, "a stack is missing"))
		return NULL;
	return stack_retain(replay->decoder->stacks.at[number - 1]);
}

static const struct read_row *row_at(const struct replay *replay, enum table_id table, size_t slot)
{
	return &replay->decoder->tables[table].rows.at[slot];
}

static struct actor *thread_of(struct replay *replay, uint64_t reference)
{
	uint64_t slot = reference - 1;
	bool found = slot < replay->threads.count && row_at(replay, TABLE_THREADS, slot)->live;
	return require(replay, found, "a thread is missing") ? &replay->threads.at[slot]->actor
							     : NULL;
}

static struct lock *lock_of(struct replay *replay, uint64_t reference)
{
	uint64_t slot = reference - 1;
	bool found = slot < replay->locks.count && row_at(replay, TABLE_LOCKS, slot)->live;
	return require(replay, found, "a lock is missing") ? &replay->locks.at[slot]->lock : NULL;
}

static struct process *process_of(struct replay *replay, uint64_t reference)
{
	if (!require(replay, reference - 1 < replay->snapshot->processes.count,
		     "a process is missing"))
		return NULL;
	return &replay->snapshot->processes.at[reference - 1];
}

void replay_reset(struct replay *replay)
{
	if (replay->fault) {
		// Half updated, so the snapshot's own lists cannot be trusted to free it.
		vec_each (thread, &replay->threads)
			actor_deinit(&(*thread)->actor);
		vec_each (lock, &replay->locks)
			lock_deinit(&(*lock)->lock);
	}
	snapshot_release(replay->snapshot);
	vec_free(&replay->texts);
	vec_free(&replay->ids);
	vec_free(&replay->threads);
	vec_free(&replay->locks);
	order_deinit(&replay->thread_order);
	order_deinit(&replay->waiter_order);
	order_deinit(&replay->lock_order);
	order_deinit(&replay->holder_order);
	*replay = (struct replay){0};
}

// The tables that are lists end at their first empty slot.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define each_listed(row, replay, table)                        \
	vec_each (row, &(replay)->decoder->tables[table].rows) \
		if (!row->live)                                \
			break;                                 \
		else
// NOLINTEND(bugprone-macro-parentheses)

static void update_processes(struct replay *replay)
{
	struct snapshot *snapshot = replay->snapshot;
	vec_each (process, &snapshot->processes)
		process_entry_deinit(process);
	snapshot->processes.count = 0;
	each_listed(row, replay, TABLE_PROCESSES)
		vec_push(&snapshot->processes,
			 (struct process){
				 .pid = bounded(replay, row->values[PROCESS_PID], INT_MAX),
				 .parent = bounded(replay, row->values[PROCESS_PARENT], INT_MAX),
				 .name = text_of(replay, row->values[PROCESS_NAME]),
				 .followed = row->values[PROCESS_FLAGS] & PROCESS_FOLLOWED,
				 .directory = text_of(replay, row->values[PROCESS_DIRECTORY]),
				 .rank = bounded(replay, row->values[PROCESS_RANK], INT_MAX),
				 .ranks = bounded(replay, row->values[PROCESS_RANKS], INT_MAX),
			 });
	each_listed(row, replay, TABLE_ARGUMENTS)
	{
		struct process *process = process_of(replay, row->values[ARGUMENT_PROCESS]);
		if (process)
			vec_push(&process->argv, text_of(replay, row->values[ARGUMENT_TEXT]) ?: "");
	}
	each_listed(row, replay, TABLE_MODULES)
	{
		struct process *process = process_of(replay, row->values[MODULE_PROCESS]);
		if (!process)
			return;
		vec_push(&process->modules,
			 (struct module_info){
				 .name = text_of(replay, row->values[MODULE_NAME]),
				 .path = text_of(replay, row->values[MODULE_PATH]),
				 .build_id = text_of(replay, row->values[MODULE_BUILD_ID]),
				 .bias = row->values[MODULE_BIAS],
			 });
	}
}

// The moment that an age counts from; last of all if there is none.
static uint64_t start_of(uint64_t age)
{
	return age < AGE_GROWING ? UINT64_MAX : age;
}

static void update_thread(struct replay *replay, size_t slot, const struct read_row *row)
{
	struct thread *thread = replay->threads.at[slot];
	const uint64_t *values = row->values, flags = values[TASK_FLAGS];
	replay->relink |= thread->actor.holds.count > 0;
	order_place(&replay->thread_order, slot, row->live,
		    (order_rank){values[TASK_PROCESS], values[TASK_ID], values[TASK_TID]});
	// Longest wait first. The lock is part of the rank so that a change of it counts as a move.
	uint64_t lock = values[TASK_WAITS_FOR];
	uint64_t since = MIN(start_of(values[TASK_PARKED]), start_of(values[TASK_WATCHED]));
	order_place(&replay->waiter_order, slot, lock,
		    (order_rank){lock ? since : 0, values[TASK_TID] ?: values[TASK_ID], lock});
	if (!row->live) {
		actor_deinit(&thread->actor);
		return;
	}
	const struct process *process = process_of(replay, values[TASK_PROCESS]);
	stack_release(thread->actor.stack);
	thread->actor.stack = stack_of(replay, values[TASK_STACK]);
	thread_identify(thread, process ? process->pid : 0,
			bounded(replay, values[TASK_TID], INT_MAX));
	if (values[TASK_NOUN]) {
		thread->actor.thread = NULL;
		thread->actor.noun = intern(text_of(replay, values[TASK_NOUN]));
		thread->actor.id = values[TASK_ID];
	}
	thread->actor.runtime = intern(text_of(replay, values[TASK_RUNTIME]));
	thread->actor.wait_reason = intern(text_of(replay, values[TASK_WAIT_REASON]));
	thread->actor.wrappers = (unsigned)bounded(replay, values[TASK_WRAPPERS], INT_MAX);
	thread->actor.on_tid = bounded(replay, values[TASK_ON_TID], INT_MAX);
	thread->ns_tid = bounded(replay, values[TASK_NS_TID], INT_MAX);
	thread->actor.name = text_of(replay, values[TASK_NAME]);
	thread->actor.doing = text_of(replay, values[TASK_DOING]);
	thread->actor.state =
		(enum thread_state)bounded(replay, flags & TASK_STATE_MASK, THREAD_EXITED);
	thread->actor.wait_mode = flags & TASK_SHARED ? MODE_SHARED : MODE_EXCLUSIVE;
	thread->actor.timed = flags & TASK_TIMED;
	thread->actor.spinning = flags & TASK_SPINNING;
	thread->actor.steady = flags & TASK_STEADY;
	thread->starved = flags & TASK_STARVED;
	thread->actor.listening = flags & TASK_LISTENING;
	thread->cpu_s = values[TASK_CPU] ? (double)(values[TASK_CPU] - 1) / 1e3 : NAN;
	thread->rt_priority = bounded(replay, values[TASK_RT_PRIORITY], INT_MAX);
}

static void update_lock(struct replay *replay, size_t slot, const struct read_row *row)
{
	struct replayed_lock *item = replay->locks.at[slot];
	struct lock *lock = &item->lock;
	const uint64_t *values = row->values, flags = values[SYNC_FLAGS];
	replay->relink = true;
	if (!row->live) {
		lock_deinit(lock);
		order_place(&replay->lock_order, slot, false, (order_rank){0});
		return;
	}
	lock->key = values[SYNC_KEY];
	const char *kind = text_of(replay, values[SYNC_KIND]);
	require(replay, kind != NULL, "a lock has no kind");
	lock->detail = text_of(replay, values[SYNC_DETAIL]);
	enum lock_role role = (enum lock_role)bounded(
		replay, flags >> SYNC_ROLE_SHIFT & SYNC_ROLE_MASK, ROLE_EVENT);
	lock->state = (enum lock_state)(flags & SYNC_STATE_MASK);
	lock->pid = bounded(replay, values[SYNC_PID], INT_MAX);
	lock->address = values[SYNC_ADDRESS];
	lock->name = text_of(replay, values[SYNC_NAME]);
	lock->note = text_of(replay, values[SYNC_NOTE]);
	lock_restore(lock, kind ?: "", role, &item->unknown_kind);
	lock->any_holder = flags & SYNC_ANY_HOLDER;
	lock->more_holders = flags & SYNC_MORE_HOLDERS;
	lock->requested = flags & SYNC_REQUESTED;
	lock->has_namesake = flags & SYNC_NAMESAKE && lock->name;
}

static void update_holder(struct replay *replay, size_t slot, const struct read_row *row)
{
	replay->relink = true;
	order_place(&replay->holder_order, slot, row->live,
		    (order_rank){row->values[HOLDER_POSITION]});
}

static void update_rows(struct replay *replay, enum table_id id, bool all,
			void (*update)(struct replay *, size_t, const struct read_row *))
{
	const struct read_table *table = &replay->decoder->tables[id];
	for (size_t i = 0; i < (all ? table->rows.count : table->changed.count); i++) {
		size_t slot = all ? i : table->changed.at[i];
		update(replay, slot, &table->rows.at[slot]);
	}
}

static void link_holder(struct replay *replay, const uint64_t *values)
{
	struct lock *lock = lock_of(replay, values[HOLDER_LOCK]);
	struct actor *thread =
		values[HOLDER_THREAD] ? thread_of(replay, values[HOLDER_THREAD]) : NULL;
	uint64_t flags = values[HOLDER_FLAGS];
	if (!lock)
		return;
	struct holder holder = {
		.pid = thread ? thread->pid : bounded(replay, values[HOLDER_PID], INT_MAX),
		.tid = thread ? actor_tid(thread) : bounded(replay, values[HOLDER_TID], INT_MAX),
		.actor = thread,
		.mode = flags & HOLDER_SHARED ? MODE_SHARED : MODE_EXCLUSIVE,
		.evidence = flags & HOLDER_INFERRED ? EVIDENCE_INFERRED : EVIDENCE_READ,
		.reason = text_of(replay, values[HOLDER_REASON]),
		.gone = flags & HOLDER_GONE,
		.current = flags & HOLDER_CURRENT,
		.frame = bounded(replay, values[HOLDER_FRAME],
				 thread ? (int)thread->stack->count : INT_MAX) -
			 1,
		.name = text_of(replay, values[HOLDER_NAME]),
	};
	if (values[HOLDER_LAST_STACK])
		holder.last_stack = stack_of(replay, values[HOLDER_LAST_STACK]);
	vec_push(&lock->holders, holder);
}

// In the order of snapshot_arrange(), which would sort everything anew for each sample.
static void arrange_locks(struct replay *replay)
{
	struct snapshot *snapshot = replay->snapshot;
	for (size_t slot = 0; slot < replay->locks.count; slot++) {
		const struct lock *lock = &replay->locks.at[slot]->lock;
		if (lock->kind) // its row is live
			order_place(&replay->lock_order, slot, true,
				    (order_rank){(uint64_t)lock->kind->role << 32 |
							 (MAX_ROWS - lock->waiters.count),
						 lock->address, lock->key});
	}
	if (!order_update(&replay->lock_order))
		return;
	snapshot->locks.count = 0;
	vec_each (slot, &replay->lock_order.sorted) {
		struct lock *lock = &replay->locks.at[*slot]->lock;
		lock->index = snapshot->locks.count;
		if (replay->ids.count == lock->index)
			vec_push(&replay->ids,
				 arena_format(&snapshot->arena, "L%zu", lock->index + 1));
		lock->id = replay->ids.at[lock->index];
		vec_push(&snapshot->locks, lock);
	}
}

static void arrange_threads(struct replay *replay)
{
	struct snapshot *snapshot = replay->snapshot;
	if (!order_update(&replay->thread_order))
		return;
	replay->relink = true;
	snapshot->actors.count = 0;
	vec_each (slot, &replay->thread_order.sorted) {
		struct actor *thread = &replay->threads.at[*slot]->actor;
		thread->index = snapshot->actors.count;
		vec_push(&snapshot->actors, thread);
	}
}

static void link_edges(struct replay *replay)
{
	vec_each (thread, &replay->snapshot->actors) {
		(*thread)->holds.count = 0;
		(*thread)->waits_for = NULL;
	}
	for (size_t slot = 0; slot < replay->locks.count; slot++) {
		struct lock *lock = &replay->locks.at[slot]->lock;
		uint64_t mutex = row_at(replay, TABLE_LOCKS, slot)->values[SYNC_MUTEX];
		lock_drop_edges(lock);
		lock->mutex = mutex ? lock_of(replay, mutex) : NULL;
	}
	vec_each (slot, &replay->waiter_order.sorted) {
		struct lock *lock = lock_of(
			replay, row_at(replay, TABLE_THREADS, *slot)->values[TASK_WAITS_FOR]);
		if (lock)
			lock_add_waiter(lock, &replay->threads.at[*slot]->actor);
	}
	order_update(&replay->holder_order);
	vec_each (slot, &replay->holder_order.sorted)
		link_holder(replay, row_at(replay, TABLE_HOLDERS, *slot)->values);
	arrange_locks(replay);
	vec_each (lock, &replay->snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (holder->actor)
				vec_push(&holder->actor->holds, *lock);
}

static const struct finding_kind *kind_of(struct replay *replay, const uint64_t *values)
{
	const struct finding_kind *kind =
		finding_kind_stored(values[FOUND_KIND], text_of(replay, values[FOUND_CAUSE]));
	require(replay, kind, "a value is out of range");
	return kind;
}

static void update_findings(struct replay *replay)
{
	struct snapshot *snapshot = replay->snapshot;
	snapshot_drop_findings(snapshot);
	each_listed(row, replay, TABLE_FINDINGS)
	{
		const uint64_t *values = row->values;
		vec_push(&snapshot->findings,
			 (struct finding){
				 .kind = kind_of(replay, values),
				 .root = values[FOUND_ROOT] ? thread_of(replay, values[FOUND_ROOT])
							    : NULL,
				 .inferred = values[FOUND_FLAGS] & FOUND_INFERRED,
				 .summary = text_of(replay, values[FOUND_SUMMARY]),
				 .next = text_of(replay, values[FOUND_NEXT]),
			 });
	}
	each_listed(row, replay, TABLE_MEMBERS)
	{
		uint64_t index = row->values[MEMBER_FINDING] - 1, member = row->values[MEMBER_ROW];
		if (!require(replay, index < snapshot->findings.count, "a finding is missing"))
			return;
		struct finding *finding = &snapshot->findings.at[index];
		if (row->values[MEMBER_LIST] == LIST_THREADS)
			vec_push(&finding->actors, thread_of(replay, member));
		else if (row->values[MEMBER_LIST] == LIST_LOCKS)
			vec_push(&finding->locks, lock_of(replay, member));
		else if (row->values[MEMBER_LIST] == LIST_QUEUED)
			vec_push(&finding->queued, thread_of(replay, member));
	}
}

static void update_unseen(struct replay *replay)
{
	replay->snapshot->unseen.count = 0;
	each_listed(row, replay, TABLE_UNSEEN) vec_push(
		&replay->snapshot->unseen,
		(struct unseen){(enum unseen_sort)MIN(row->values[UNSEEN_SORT], UNSEEN_WAIT),
				text_of(replay, row->values[UNSEEN_WHAT]) ?: "",
				text_of(replay, row->values[UNSEEN_NEXT]) ?: "",
				bounded(replay, row->values[UNSEEN_PID], INT_MAX)});
}

static void update_rest(struct replay *replay, uint64_t at_us)
{
	struct snapshot *snapshot = replay->snapshot;
	bool judged = false;
	each_listed(row, replay, TABLE_SNAPSHOT)
	{
		judged = row->values[SNAP_FLAGS] & SNAP_JUDGED;
		snapshot->time = age_seconds(row->values[SNAP_TIME], at_us);
		snapshot->watched_s = age_seconds(row->values[SNAP_WATCHED], at_us);
		snapshot->host = text_of(replay, row->values[SNAP_HOST]);
		snapshot->arch = text_of(replay, row->values[SNAP_ARCH]);
		snapshot->sampler = text_of(replay, row->values[SNAP_SAMPLER]);
	}
	snapshot->warnings.count = 0;
	each_listed(row, replay, TABLE_WARNINGS)
		vec_push(&snapshot->warnings, text_of(replay, row->values[WARNING_TEXT]) ?: "");
	if (judged)
		update_unseen(replay);
	else if (!replay->fault &&
		 (replay->relink || replay->decoder->tables[TABLE_WARNINGS].changed.count))
		judge_unjudged(snapshot);
	for (size_t slot = 0; slot < replay->threads.count; slot++) {
		const uint64_t *values = row_at(replay, TABLE_THREADS, slot)->values;
		replay->threads.at[slot]->actor.parked_s = age_seconds(values[TASK_PARKED], at_us);
		replay->threads.at[slot]->actor.watched_s =
			age_seconds(values[TASK_WATCHED], at_us);
	}
	for (size_t slot = 0; slot < replay->locks.count; slot++)
		replay->locks.at[slot]->lock.unchanged_s = age_seconds(
			row_at(replay, TABLE_LOCKS, slot)->values[SYNC_UNCHANGED], at_us);
}

static void update(struct replay *replay, bool all, uint64_t at_us)
{
	const struct read_table *tables = replay->decoder->tables;
	struct arena *arena = &replay->snapshot->arena;
	while (replay->threads.count < tables[TABLE_THREADS].rows.count)
		vec_push(&replay->threads, arena_allocate(arena, sizeof(struct thread)));
	while (replay->locks.count < tables[TABLE_LOCKS].rows.count)
		vec_push(&replay->locks, arena_allocate(arena, sizeof(struct replayed_lock)));

	bool new_processes = all || tables[TABLE_PROCESSES].changed.count;
	if (new_processes || tables[TABLE_MODULES].changed.count ||
	    tables[TABLE_ARGUMENTS].changed.count)
		update_processes(replay);
	replay->relink = all;
	update_rows(replay, TABLE_THREADS, new_processes, update_thread);
	update_rows(replay, TABLE_LOCKS, all, update_lock);
	update_rows(replay, TABLE_HOLDERS, all, update_holder);
	if (replay->fault)
		return;
	arrange_threads(replay);
	replay->relink |= order_update(&replay->waiter_order);
	if (replay->relink)
		link_edges(replay);
	if (replay->relink || tables[TABLE_FINDINGS].changed.count ||
	    tables[TABLE_MEMBERS].changed.count)
		update_findings(replay);
	update_rest(replay, at_us);
}

const char *replay_update(struct replay *replay, struct decoder *decoder, uint64_t at_us)
{
	bool anew = !replay->snapshot || atomic_load(&replay->snapshot->references) > 1;
	if (anew) {
		replay_reset(replay);
		replay->snapshot = snapshot_create();
	}
	replay->decoder = decoder;
	update(replay, anew, at_us);
	decoder_forget_changes(decoder);
	const char *fault = replay->fault;
	if (fault)
		replay_reset(replay);
	return fault;
}
