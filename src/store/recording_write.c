// Lays each snapshot out as the rows of a recording's tables, and decides when to write a block.
#include <errno.h>
#include <string.h>
#include <sys/param.h>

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
	// What is too old goes in this many steps for each length that is kept.
	KEEP_STEPS = 10,
	KEPT_BLOCK_US = BLOCK_US / 2,
	COPY_SIZE = 256 << 10, // after one sample, so that the next is not late
};

struct place {
	off_t offset;
	uint64_t at_us;
};

struct window {
	uint64_t keep_us, step_us; // 0 keeps everything
	uint64_t origin_us;	   // the file's times count from here
	VEC(struct place) keys;
	// While a copy is being made: where it starts, what it lacks, and where the file last
	// ended.
	struct place first;
	off_t next, end;
	off_t dropped; // how much earlier each block comes in the copy
};

struct recorder {
	char *name;
	int fd;
	struct recording_info info;
	struct window window;
	struct block block; // being filled
	struct bytes content;
	size_t block_samples, span_size, key_size, key_entries;
	struct encoder encoder;
	VEC(struct written_row *) threads, locks; // by their index in the snapshot
	int failure;				  // an errno value; nothing is written after one
};

static void set_int(struct written_row *row, unsigned column, int number)
{
	set_number(row, column, number > 0 ? (uint64_t)number : 0);
}

static uint64_t flag(bool is_set, uint64_t bit)
{
	return is_set ? bit : 0;
}

static uint64_t actor_reference(const struct recorder *recorder, const struct actor *actor)
{
	return actor ? recorder->threads.at[actor->index]->slot + 1 : 0;
}

static uint64_t lock_reference(const struct recorder *recorder, const struct lock *lock)
{
	return lock ? recorder->locks.at[lock->index]->slot + 1 : 0;
}

static void put_process(struct recorder *recorder, const struct process *process)
{
	struct written_row *row = encoder_next_row(&recorder->encoder, TABLE_PROCESSES);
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
		row = encoder_next_row(&recorder->encoder, TABLE_ARGUMENTS);
		set_number(row, ARGUMENT_PROCESS, slot + 1);
		set_text(row, ARGUMENT_TEXT, *word);
		commit_row(row);
	}
	vec_each (module, &process->modules) {
		row = encoder_next_row(&recorder->encoder, TABLE_MODULES);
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

static void put_actor(struct recorder *recorder, const struct actor *actor, size_t process,
		      bool refresh_cpu)
{
	struct written_row *row = recorder->threads.at[actor->index];
	set_stack(row, TASK_STACK, actor->stack);
	set_number(row, TASK_WRAPPERS, actor->wrappers);
	set_number(row, TASK_FLAGS,
		   actor->state | flag(actor->steady, TASK_STEADY) |
			   flag(actor->spinning, TASK_SPINNING) | flag(actor->timed, TASK_TIMED) |
			   flag(actor->listening, TASK_LISTENING) |
			   flag(actor->wait_mode == MODE_SHARED, TASK_SHARED) |
			   flag(actor->thread && actor->thread->starved, TASK_STARVED));
	set_text(row, TASK_DOING, actor->doing);
	set_number(row, TASK_WAITS_FOR, lock_reference(recorder, actor->waits_for));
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

static void put_holder(struct recorder *recorder, const struct lock *lock, size_t position)
{
	const struct holder *holder = &lock->holders.at[position];
	uint64_t reference = lock_reference(recorder, lock);
	struct written_row *row =
		encoder_row_for(&recorder->encoder, TABLE_HOLDERS, reference << 32 | position);
	set_number(row, HOLDER_THREAD, actor_reference(recorder, holder->actor));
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

static void put_lock(struct recorder *recorder, const struct lock *lock)
{
	struct written_row *row = recorder->locks.at[lock->index];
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
	set_number(row, SYNC_MUTEX, lock_reference(recorder, lock->mutex));
	set_int(row, SYNC_PID, lock->pid);
	set_number(row, SYNC_ADDRESS, lock->address);
	set_number(row, SYNC_KEY, lock->key);
	commit_row(row);
	for (size_t i = 0; i < lock->holders.count; i++)
		put_holder(recorder, lock, i);
}

static void put_member(struct recorder *recorder, const struct written_row *finding,
		       enum member_list list, uint64_t reference)
{
	struct written_row *row = encoder_next_row(&recorder->encoder, TABLE_MEMBERS);
	set_number(row, MEMBER_FINDING, finding->slot + 1);
	set_number(row, MEMBER_LIST, list);
	set_number(row, MEMBER_ROW, reference);
	commit_row(row);
}

static void put_finding(struct recorder *recorder, const struct finding *finding)
{
	struct written_row *row = encoder_next_row(&recorder->encoder, TABLE_FINDINGS);
	set_number(row, FOUND_KIND, finding->kind->number);
	set_number(row, FOUND_FLAGS, flag(finding->inferred, FOUND_INFERRED));
	set_number(row, FOUND_ROOT, actor_reference(recorder, finding->root));
	set_text(row, FOUND_SUMMARY, finding->summary);
	set_text(row, FOUND_NEXT, finding->next);
	set_text(row, FOUND_CAUSE, finding->kind->cause);
	commit_row(row);
	vec_each (actor, &finding->actors)
		put_member(recorder, row, LIST_THREADS, actor_reference(recorder, *actor));
	vec_each (lock, &finding->locks)
		put_member(recorder, row, LIST_LOCKS, lock_reference(recorder, *lock));
	vec_each (actor, &finding->queued)
		put_member(recorder, row, LIST_QUEUED, actor_reference(recorder, *actor));
}

// Threads and locks refer to each other, so all need their slots before any is written.
static void assign_rows(struct recorder *recorder, const struct snapshot *snapshot)
{
	struct encoder *encoder = &recorder->encoder;
	recorder->threads.count = recorder->locks.count = 0;
	vec_each (actor, &snapshot->actors)
		vec_push(&recorder->threads,
			 encoder_row_for(encoder, TABLE_THREADS, actor_key(*actor)));
	vec_each (lock, &snapshot->locks)
		vec_push(&recorder->locks,
			 encoder_row_for(encoder, TABLE_LOCKS, (*lock)->key ?: (*lock)->address));
}

static void put_snapshot(struct recorder *recorder, const struct snapshot *snapshot,
			 bool refresh_cpu)
{
	struct written_row *row = encoder_next_row(&recorder->encoder, TABLE_SNAPSHOT);
	set_age(row, SNAP_TIME, snapshot->time);
	set_age(row, SNAP_WATCHED, snapshot->watched_s);
	set_text(row, SNAP_HOST, snapshot->host);
	set_text(row, SNAP_ARCH, snapshot->arch);
	set_text(row, SNAP_SAMPLER, snapshot->sampler);
	set_number(row, SNAP_FLAGS, SNAP_JUDGED);
	commit_row(row);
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
		put_actor(recorder, *actor, (size_t)(process - snapshot->processes.at),
			  refresh_cpu);
	}
	vec_each (lock, &snapshot->locks)
		put_lock(recorder, *lock);
	vec_each (finding, &snapshot->findings)
		put_finding(recorder, finding);
	vec_each (unseen, &snapshot->unseen) {
		row = encoder_next_row(&recorder->encoder, TABLE_UNSEEN);
		set_text(row, UNSEEN_WHAT, unseen->what);
		set_text(row, UNSEEN_NEXT, unseen->next);
		set_number(row, UNSEEN_SORT, unseen->sort);
		set_int(row, UNSEEN_PID, unseen->pid);
		commit_row(row);
	}
	vec_each (warning, &snapshot->warnings) {
		row = encoder_next_row(&recorder->encoder, TABLE_WARNINGS);
		set_text(row, WARNING_TEXT, *warning);
		commit_row(row);
	}
}

static void write_block(struct recorder *recorder)
{
	struct window *window = &recorder->window;
	struct block block = recorder->block;
	if (window->keep_us && block.kind == BLOCK_KEY)
		vec_push(&window->keys,
			 (struct place){lseek(recorder->fd, 0, SEEK_CUR), block.start_us});
	block.start_us -= window->origin_us;
	block.end_us -= window->origin_us;
	if (!recorder->failure)
		recorder->failure = block_write(recorder->fd, block, &recorder->content);
	recorder->block.kind = BLOCK_CHANGES;
	recorder->block.start_us = recorder->block.end_us;
	recorder->content.count = recorder->block_samples = 0;
}

static struct error *write_error(const struct recorder *recorder, int code)
{
	if (!code)
		return NULL;
	if (code == EBADMSG)
		return error_create(code,
				    "another program has changed %s; to save what it holds, copy "
				    "or move it, and do not truncate it",
				    recorder->name);
	bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
	return error_create(code, "cannot write %s: %s%s", recorder->name, strerror(code),
			    full ? "; make room, or record to another place" : "");
}

static void recorder_destroy(struct recorder *recorder)
{
	encoder_reset(&recorder->encoder);
	vec_free(&recorder->threads);
	vec_free(&recorder->locks);
	vec_free(&recorder->window.keys);
	free(recorder->content.at);
	free(recorder->name);
	free(recorder);
}

static uint64_t millionths(double number)
{
	return number > 0 && number < 1e12 ? (uint64_t)llround(number * 1e6) : 0;
}

static int write_start(int fd, const struct recording_info *info, uint64_t origin_us)
{
	struct bytes content = {0};
	bytes_number(&content, millionths(info->time) + origin_us);
	bytes_number(&content, millionths(info->rate_hz));
	bytes_text(&content, info->stop_policy);
	bytes_text(&content, info->version);
	int code = block_write_magic(fd)
			   ?: block_write(fd, (struct block){.kind = BLOCK_INFO}, &content);
	free(content.at);
	return code;
}

struct error *recorder_create(int fd, const char *name, const struct recording_info *info,
			      struct recorder **ret)
{
	struct recorder *recorder = allocate(1, sizeof(*recorder));
	recorder->name = copy_string(name);
	recorder->fd = fd;
	recorder->encoder.out = &recorder->content;
	recorder->info = *info;
	recorder->failure = write_start(fd, info, 0);
	struct error *error = write_error(recorder, recorder->failure);
	if (error)
		recorder_destroy(recorder);
	else
		*ret = recorder;
	return error;
}

static bool key_is_due(const struct recorder *recorder)
{
	const struct window *window = &recorder->window;
	if (window->keys.count &&
	    recorder->block.end_us >= vec_last(&window->keys)->at_us + window->step_us)
		return true;
	size_t size = recorder->span_size;
	return !recorder->encoder.sample || size > MAX_SPAN_SIZE - MAX_BLOCK_SIZE ||
	       size > LEAST_SPAN_SIZE + KEY_SPACING * recorder->key_size ||
	       recorder->encoder.entries > (MAX_SPAN_ENTRIES + recorder->key_entries) / 2;
}

struct error *recorder_add(struct recorder *recorder, const struct snapshot *snapshot, double at_s)
{
	if (recorder->failure)
		return write_error(recorder, recorder->failure);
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
	uint64_t block_us = recorder->window.keep_us ? KEPT_BLOCK_US : BLOCK_US;
	if (is_key || next_us >= recorder->block.start_us + block_us ||
	    recorder->block_samples == MAX_BLOCK_SAMPLES ||
	    recorder->content.count > FULL_BLOCK_SIZE)
		write_block(recorder);
	return write_error(recorder, recorder->failure);
}

struct error *recorder_finish(struct recorder *recorder)
{
	if (recorder->block_samples)
		write_block(recorder);
	recorder->block.kind = BLOCK_END;
	write_block(recorder);
	struct error *error = write_error(recorder, recorder->failure);
	recorder_destroy(recorder);
	return error;
}

void recorder_keep(struct recorder *recorder, double keep_s)
{
	struct window *window = &recorder->window;
	window->keep_us = millionths(keep_s);
	window->step_us = MAX(window->keep_us / KEEP_STEPS, (uint64_t)KEPT_BLOCK_US);
}

double recorder_kept_s(const struct recorder *recorder)
{
	return (double)(recorder->block.end_us - recorder->window.origin_us) / 1e6;
}

// The latest key block from which the file still has enough, if that is a step from its start.
static const struct place *new_start(const struct recorder *recorder)
{
	const struct window *window = &recorder->window;
	const struct place *start = NULL;
	vec_each (key, &window->keys) {
		if (key->at_us + window->keep_us > recorder->block.start_us)
			break;
		start = key;
	}
	return start && start->at_us >= window->origin_us + window->step_us ? start : NULL;
}

bool recorder_has_too_much(const struct recorder *recorder)
{
	return new_start(recorder);
}

struct error *recorder_copy_recent(struct recorder *recorder, int fd, bool *ret_done)
{
	struct window *window = &recorder->window;
	off_t end = lseek(recorder->fd, 0, SEEK_CUR);
	int code = 0;
	if (!window->next) {
		window->first = *new_start(recorder);
		window->next = window->first.offset;
		window->end = end;
		code = write_start(fd, &recorder->info, window->first.at_us);
		window->dropped = window->first.offset - lseek(fd, 0, SEEK_CUR);
	}
	// It gains on the file however fast that grows.
	off_t goal = MIN(window->next + COPY_SIZE + 2 * (end - window->end), end);
	window->end = end;
	while (!code && window->next < goal)
		code = block_copy(recorder->fd, &window->next, fd,
				  window->first.at_us - window->origin_us);
	*ret_done = !code && window->next >= end;
	return write_error(recorder, code);
}

void recorder_move(struct recorder *recorder, int fd)
{
	struct window *window = &recorder->window;
	size_t kept = 0;
	vec_each (key, &window->keys)
		if (key->offset >= window->first.offset)
			window->keys.at[kept++] =
				(struct place){key->offset - window->dropped, key->at_us};
	window->keys.count = kept;
	window->origin_us = window->first.at_us;
	window->next = 0;
	recorder->fd = fd;
}
