// Lays each snapshot out as the rows of a recording's tables, and decides when to write a block.
#include <errno.h>
#include <string.h>

#include "store/recording.h"
#include "store/recording_encode.h"

enum {
	BLOCK_US = 1000000,
	CPU_REFRESH_US = 100000,
	FULL_BLOCK_SIZE = 1 << 20,
	// A key block bounds the work of a seek, and the memory at both ends. The next is due after
	// this many bytes and KEY_SPACING times its own.
	LEAST_SPAN_SIZE = 2 << 20,
	KEY_SPACING = 16,
};

struct recorder {
	char *name;
	struct block_writer writer;
	struct block block; // being filled
	struct bytes content;
	size_t block_samples, span_size, key_size, key_entries;
	struct encoder encoder;
	VEC(struct written_row *) threads, locks; // by their index in the snapshot
	int failure;				  // an errno value; nothing is written after one
};

// The row being laid out.
struct draft {
	struct encoder *encoder;
	struct written_row *row;
	uint64_t values[MAX_COLUMNS];
};

static void set_text(struct draft *draft, unsigned column, const char *text)
{
	draft->values[column] = encoder_text(draft->encoder, text, draft->row->values[column]);
}

static void set_age(struct draft *draft, unsigned column, double seconds)
{
	draft->values[column] = encoder_age(draft->encoder, seconds, draft->row->values[column]);
}

static void set_int(struct draft *draft, unsigned column, int number)
{
	draft->values[column] = number > 0 ? (uint64_t)number : 0;
}

static void commit(const struct draft *draft, enum table_id table)
{
	encoder_set(draft->encoder, table, draft->row, draft->values);
}

static struct draft next_draft(struct recorder *recorder, enum table_id table)
{
	return (struct draft){&recorder->encoder, encoder_next_row(&recorder->encoder, table), {0}};
}

static uint64_t flag(bool is_set, uint64_t bit)
{
	return is_set ? bit : 0;
}

static uint64_t thread_reference(const struct recorder *recorder, const struct actor *actor)
{
	return actor && actor->thread ? recorder->threads.at[actor->index]->slot + 1 : 0;
}

static uint64_t lock_reference(const struct recorder *recorder, const struct lock *lock)
{
	return lock ? recorder->locks.at[lock->index]->slot + 1 : 0;
}

static void put_process(struct recorder *recorder, const struct process *process)
{
	struct draft draft = next_draft(recorder, TABLE_PROCESSES);
	set_int(&draft, PROCESS_PID, process->pid);
	set_int(&draft, PROCESS_PARENT, process->parent);
	set_text(&draft, PROCESS_NAME, process->name);
	draft.values[PROCESS_FLAGS] = flag(process->followed, PROCESS_FOLLOWED);
	commit(&draft, TABLE_PROCESSES);
	size_t slot = draft.row->slot;
	vec_each (module, &process->modules) {
		draft = next_draft(recorder, TABLE_MODULES);
		draft.values[MODULE_PROCESS] = slot + 1;
		set_text(&draft, MODULE_NAME, module->name);
		set_text(&draft, MODULE_PATH, module->path);
		set_text(&draft, MODULE_BUILD_ID, module->build_id);
		draft.values[MODULE_BIAS] = module->bias;
		commit(&draft, TABLE_MODULES);
	}
}

static void put_thread(struct recorder *recorder, const struct thread *thread, size_t process,
		       bool refresh_cpu)
{
	struct draft draft = {&recorder->encoder, recorder->threads.at[thread->actor.index], {0}};
	draft.values[TASK_STACK] =
		encoder_stack(draft.encoder, thread->actor.stack, draft.row, TASK_STACK);
	draft.values[TASK_FLAGS] = thread->actor.state | flag(thread->actor.steady, TASK_STEADY) |
				   flag(thread->actor.spinning, TASK_SPINNING) |
				   flag(thread->actor.timed, TASK_TIMED) |
				   flag(thread->actor.listening, TASK_LISTENING) |
				   flag(thread->actor.wait_mode == MODE_SHARED, TASK_SHARED) |
				   flag(thread->starved, TASK_STARVED);
	set_text(&draft, TASK_DOING, thread->actor.doing);
	draft.values[TASK_WAITS_FOR] = lock_reference(recorder, thread->actor.waits_for);
	set_age(&draft, TASK_PARKED, thread->actor.parked_s);
	set_age(&draft, TASK_WATCHED, thread->actor.watched_s);
	if (!refresh_cpu && draft.row->values[TASK_CPU])
		draft.values[TASK_CPU] = draft.row->values[TASK_CPU];
	else if (thread->cpu_s >= 0 && thread->cpu_s * 1e3 < (double)MAX_AGE_MS)
		draft.values[TASK_CPU] = (uint64_t)llround(thread->cpu_s * 1e3) + 1;
	draft.values[TASK_PROCESS] = process + 1;
	set_int(&draft, TASK_TID, thread->tid);
	set_int(&draft, TASK_NS_TID, thread->ns_tid);
	set_text(&draft, TASK_NAME, thread->actor.name);
	set_int(&draft, TASK_RT_PRIORITY, thread->rt_priority);
	commit(&draft, TABLE_THREADS);
}

static void put_holder(struct recorder *recorder, const struct lock *lock, size_t position)
{
	const struct holder *holder = &lock->holders.at[position];
	uint64_t reference = lock_reference(recorder, lock);
	struct encoder *encoder = &recorder->encoder;
	struct draft draft = {
		encoder, encoder_row_for(encoder, TABLE_HOLDERS, reference << 32 | position), {0}};
	draft.values[HOLDER_THREAD] = thread_reference(recorder, holder->actor);
	draft.values[HOLDER_FLAGS] = flag(holder->current, HOLDER_CURRENT) |
				     flag(holder->evidence == EVIDENCE_INFERRED, HOLDER_INFERRED) |
				     flag(holder->mode == MODE_SHARED, HOLDER_SHARED) |
				     flag(holder->gone, HOLDER_GONE);
	if (!holder->actor || (size_t)holder->frame < holder->actor->stack->count)
		set_int(&draft, HOLDER_FRAME, holder->frame + 1);
	set_text(&draft, HOLDER_REASON, holder->reason);
	draft.values[HOLDER_LOCK] = reference;
	draft.values[HOLDER_POSITION] = position;
	if (!actor_tid(holder->actor)) {
		set_int(&draft, HOLDER_TID, holder->tid);
		set_int(&draft, HOLDER_PID, holder->pid);
	}
	set_text(&draft, HOLDER_NAME, holder->name);
	draft.values[HOLDER_LAST_STACK] =
		encoder_stack(encoder, holder->last_stack, draft.row, HOLDER_LAST_STACK);
	commit(&draft, TABLE_HOLDERS);
}

static void put_lock(struct recorder *recorder, const struct lock *lock)
{
	struct draft draft = {&recorder->encoder, recorder->locks.at[lock->index], {0}};
	draft.values[SYNC_FLAGS] = lock->state | lock->kind->role << SYNC_ROLE_SHIFT |
				   flag(lock->any_holder, SYNC_ANY_HOLDER) |
				   flag(lock->more_holders, SYNC_MORE_HOLDERS) |
				   flag(lock->has_namesake, SYNC_NAMESAKE) |
				   flag(lock->requested, SYNC_REQUESTED);
	set_age(&draft, SYNC_UNCHANGED, lock->unchanged_s);
	set_text(&draft, SYNC_NOTE, lock->note);
	set_text(&draft, SYNC_KIND, lock->kind->name);
	set_text(&draft, SYNC_DETAIL, lock->detail);
	set_text(&draft, SYNC_NAME, lock->name);
	draft.values[SYNC_MUTEX] = lock_reference(recorder, lock->mutex);
	set_int(&draft, SYNC_PID, lock->pid);
	draft.values[SYNC_ADDRESS] = lock->address;
	draft.values[SYNC_KEY] = lock->key;
	commit(&draft, TABLE_LOCKS);
	for (size_t i = 0; i < lock->holders.count; i++)
		put_holder(recorder, lock, i);
}

static void put_member(struct recorder *recorder, const struct written_row *finding,
		       enum member_list list, uint64_t reference)
{
	if (!reference)
		return;
	struct draft draft = next_draft(recorder, TABLE_MEMBERS);
	draft.values[MEMBER_FINDING] = finding->slot + 1;
	draft.values[MEMBER_LIST] = list;
	draft.values[MEMBER_ROW] = reference;
	commit(&draft, TABLE_MEMBERS);
}

static void put_finding(struct recorder *recorder, const struct finding *finding)
{
	struct draft draft = next_draft(recorder, TABLE_FINDINGS);
	draft.values[FOUND_KIND] = finding->kind->number;
	draft.values[FOUND_FLAGS] = flag(finding->inferred, FOUND_INFERRED);
	draft.values[FOUND_ROOT] = thread_reference(recorder, finding->root);
	set_text(&draft, FOUND_SUMMARY, finding->summary);
	commit(&draft, TABLE_FINDINGS);
	vec_each (actor, &finding->actors)
		put_member(recorder, draft.row, LIST_THREADS, thread_reference(recorder, *actor));
	vec_each (lock, &finding->locks)
		put_member(recorder, draft.row, LIST_LOCKS, lock_reference(recorder, *lock));
	vec_each (actor, &finding->queued)
		put_member(recorder, draft.row, LIST_QUEUED, thread_reference(recorder, *actor));
}

// Threads and locks refer to each other, so all need their slots before any is written.
static void assign_rows(struct recorder *recorder, const struct snapshot *snapshot)
{
	struct encoder *encoder = &recorder->encoder;
	recorder->threads.count = recorder->locks.count = 0;
	vec_each (actor, &snapshot->actors)
		vec_push(&recorder->threads,
			 (*actor)->thread ? encoder_row_for(encoder, TABLE_THREADS, (*actor)->id)
					  : NULL);
	vec_each (lock, &snapshot->locks)
		vec_push(&recorder->locks,
			 encoder_row_for(encoder, TABLE_LOCKS, (*lock)->key ?: (*lock)->address));
}

static void put_snapshot(struct recorder *recorder, const struct snapshot *snapshot,
			 bool refresh_cpu)
{
	struct draft draft = next_draft(recorder, TABLE_SNAPSHOT);
	set_age(&draft, SNAP_TIME, snapshot->time);
	set_age(&draft, SNAP_WATCHED, snapshot->watched_s);
	set_text(&draft, SNAP_HOST, snapshot->host);
	set_text(&draft, SNAP_ARCH, snapshot->arch);
	commit(&draft, TABLE_SNAPSHOT);
	vec_each (process, &snapshot->processes)
		put_process(recorder, process);

	assign_rows(recorder, snapshot);
	const struct process *process = NULL;
	vec_each (actor, &snapshot->actors) {
		if (!process || process->pid != (*actor)->pid)
			process = snapshot_process(snapshot, (*actor)->pid);
		if (!process) {
			recorder->encoder.excess = "threads without a process";
			return;
		}
		if ((*actor)->thread)
			put_thread(recorder, (*actor)->thread,
				   (size_t)(process - snapshot->processes.at), refresh_cpu);
	}
	vec_each (lock, &snapshot->locks)
		put_lock(recorder, *lock);
	vec_each (finding, &snapshot->findings)
		put_finding(recorder, finding);
	vec_each (warning, &snapshot->warnings) {
		draft = next_draft(recorder, TABLE_WARNINGS);
		set_text(&draft, WARNING_TEXT, *warning);
		commit(&draft, TABLE_WARNINGS);
	}
}

static void write_block(struct recorder *recorder)
{
	if (!recorder->failure)
		recorder->failure =
			block_write(&recorder->writer, recorder->block, &recorder->content);
	recorder->block.kind = BLOCK_CHANGES;
	recorder->block.start_us = recorder->block.end_us;
	recorder->content.count = recorder->block_samples = 0;
}

static struct error *write_error(const struct recorder *recorder)
{
	int code = recorder->failure;
	if (!code)
		return NULL;
	bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
	return error_create(code, "cannot write %s: %s%s", recorder->name, strerror(code),
			    full ? "; make room, or record to another place" : "");
}

static void recorder_destroy(struct recorder *recorder)
{
	encoder_reset(&recorder->encoder);
	block_writer_deinit(&recorder->writer);
	vec_free(&recorder->threads);
	vec_free(&recorder->locks);
	free(recorder->content.at);
	free(recorder->name);
	free(recorder);
}

static uint64_t millionths(double number)
{
	return number > 0 && number < 1e12 ? (uint64_t)llround(number * 1e6) : 0;
}

struct error *recorder_create(int fd, const char *name, const struct recording_info *info,
			      struct recorder **ret)
{
	struct recorder *recorder = allocate(1, sizeof(*recorder));
	recorder->name = copy_string(name);
	recorder->writer.fd = fd;
	recorder->encoder.out = &recorder->content;
	recorder->failure = block_write_magic(&recorder->writer);
	recorder->block.kind = BLOCK_INFO;
	bytes_number(&recorder->content, millionths(info->time));
	bytes_number(&recorder->content, millionths(info->rate_hz));
	bytes_text(&recorder->content, info->stop_policy);
	bytes_text(&recorder->content, info->version);
	write_block(recorder);
	struct error *error = write_error(recorder);
	if (error)
		recorder_destroy(recorder);
	else
		*ret = recorder;
	return error;
}

static bool key_is_due(const struct recorder *recorder)
{
	size_t size = recorder->span_size;
	return !recorder->encoder.sample || size > MAX_SPAN_SIZE - MAX_BLOCK_SIZE ||
	       size > LEAST_SPAN_SIZE + KEY_SPACING * recorder->key_size ||
	       recorder->encoder.entries > (MAX_SPAN_ENTRIES + recorder->key_entries) / 2;
}

struct error *recorder_add(struct recorder *recorder, const struct snapshot *snapshot, double at_s)
{
	if (recorder->failure)
		return write_error(recorder);
	struct encoder *encoder = &recorder->encoder;
	uint64_t previous_us = recorder->block.end_us, at_us = millionths(at_s);
	if (at_us < previous_us || at_us > MAX_TIME_US)
		at_us = previous_us;
	bool is_key = key_is_due(recorder);
	if (is_key) {
		if (recorder->block_samples)
			write_block(recorder);
		encoder_reset(encoder);
		recorder->block.kind = BLOCK_KEY;
		recorder->span_size = 0;
	}

	size_t size_before = recorder->content.count;
	encoder_begin_sample(encoder, previous_us, at_us);
	put_snapshot(recorder, snapshot, at_us / CPU_REFRESH_US != previous_us / CPU_REFRESH_US);
	encoder_end_sample(encoder);
	const char *excess = recorder->content.count > MAX_BLOCK_SIZE ? "names" : encoder->excess;
	if (excess) {
		// Leave the sample out, so that the file can still be finished.
		recorder->content.count = size_before;
		encoder_reset(encoder);
		return error_create(E2BIG,
				    "cannot add to %s: a sample has more %s than a recording can "
				    "hold; use 'lockwatch dump' on this process instead",
				    recorder->name, excess);
	}
	recorder->span_size += recorder->content.count - size_before;
	if (is_key) {
		recorder->key_size = recorder->span_size;
		recorder->key_entries = encoder->entries;
	}
	recorder->block.end_us = at_us;
	recorder->block_samples++;

	// The next sample may come late, and until then nothing can be written.
	uint64_t next_us = at_us + 3 * (at_us - previous_us);
	if (is_key || next_us >= recorder->block.start_us + BLOCK_US ||
	    recorder->block_samples == MAX_BLOCK_SAMPLES ||
	    recorder->content.count > FULL_BLOCK_SIZE)
		write_block(recorder);
	return write_error(recorder);
}

struct error *recorder_finish(struct recorder *recorder)
{
	if (recorder->block_samples)
		write_block(recorder);
	recorder->block.kind = BLOCK_END;
	write_block(recorder);
	struct error *error = write_error(recorder);
	recorder_destroy(recorder);
	return error;
}
