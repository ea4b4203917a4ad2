// A goroutine has stayed where it was if its record and its stack are the same. The record counts
// its switches in only eight bits, so a busy one looks the same once in 256 times. Hence a wait for
// a lock is dated only from the third sighting, and each of those compares the stack too.
#include "runtimes/go/goroutines.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "runtimes/go/gather.h"
#include "runtimes/go/timers.h"
#include "runtimes/go/traceback.h"
#include "runtimes/go/waits.h"

enum { MAX_GOROUTINES = 1 << 21, BATCH = 256, ATTEMPTS = 3, MAX_CHANNELS = 64 };
enum { SIGHTINGS_NEEDED = 3, MAX_PORTRAITS = 50000, MAIN_GOROUTINE = 1 };

typedef VEC(struct goroutine *) goroutine_list;

struct reader {
	struct go *go;
	struct gather gather;
	struct trace trace;
	goroutine_list pending; // to have their stacks read
	double now;
	bool stirred; // one of the program's own has
};

static bool is_same_record(const struct g_record *a, const struct g_record *b)
{
	return a->id == b->id && a->status == b->status && a->switches == b->switches &&
	       a->sp == b->sp && a->pc == b->pc && a->waiting == b->waiting &&
	       a->wait_reason == b->wait_reason;
}

static uint64_t hash_bytes(const uint8_t *bytes, size_t size)
{
	uint64_t hash = 1;
	for (size_t at = 0; at + 8 <= size; at += 8)
		hash = hash_mix(hash, image_u64(bytes, at));
	return hash;
}

static bool waits_for_lock(const struct coroutine *coroutine)
{
	return coroutine->wait.kind && coroutine->wait.kind->role == ROLE_LOCK;
}

static void set_stack(struct stack **slot, struct stack *stack)
{
	stack_release(*slot);
	*slot = stack;
}

// Forgets all that was known of it.
static void renew(struct reader *reader, struct goroutine *goroutine, struct g_record record)
{
	struct coroutine *coroutine = &goroutine->coroutine;
	reader->stirred |= goroutine->record.id && !coroutine->is_runtimes;
	note_departure(reader->go, &coroutine->wait);
	stack_release(coroutine->stack);
	stack_release(goroutine->own_stack);
	vec_free(&coroutine->holds);
	*goroutine = (struct goroutine){.coroutine = {.id = record.id,
						      .state = THREAD_RUNNING,
						      .doing = "running",
						      .parked_since = NAN},
					.address = goroutine->address,
					.record = record,
					.since = reader->now};
}

// The collector notes the time when it first finds a goroutine waiting.
static void date(struct reader *reader, struct goroutine *goroutine, const uint8_t *bytes)
{
	double noted = (double)image_u64(bytes, reader->go->layout.g.wait_since) / 1e9;
	if (goroutine->record.status == G_WAITING && reader->go->process->host)
		goroutine->coroutine.parked_since =
			noted > 0 ? fmin(noted, goroutine->since) : goroutine->since;
}

// Reads their records, and keeps pending those whose stacks must be read: with unless_same, only
// those that have moved.
static void read_records(struct reader *reader, bool unless_same)
{
	const struct go_layout *layout = &reader->go->layout;
	reader->gather.pieces.count = 0;
	vec_each (goroutine, &reader->pending)
		gather_plan(&reader->gather, (*goroutine)->address, layout->g.size);
	gather_read(&reader->gather, reader->go->process->target);
	size_t kept = 0;
	for (size_t i = 0; i < reader->pending.count; i++) {
		struct goroutine *goroutine = reader->pending.at[i];
		const uint8_t *bytes = reader->gather.pieces.at[i].bytes;
		reader->go->list.unread += !bytes && !unless_same;
		bool valid = bytes && image_u64(bytes, layout->g.self) == goroutine->address;
		struct g_record record =
			valid ? g_record_from(layout, bytes) : (struct g_record){0};
		bool moved =
			!is_same_record(&record, &goroutine->record) || record.status == G_RUNNING;
		if (moved)
			renew(reader, goroutine, record);
		if (!record.id)
			continue;
		date(reader, goroutine, bytes);
		bool in_doubt = !goroutine->own_stack || record.status == G_SYSCALL ||
				(waits_for_lock(&goroutine->coroutine) &&
				 goroutine->sightings < SIGHTINGS_NEEDED);
		if (record.status != G_RUNNING && (moved || (in_doubt && !unless_same)))
			reader->pending.at[kept++] = goroutine;
	}
	reader->pending.count = kept;
}

// What a stack says of its goroutine.
struct portrait {
	const char *name;
	bool is_runtimes; // it was started by the runtime, and runs no callback of the program's
	bool waits_to_write;
	uint32_t package; // of its innermost frame of the program's own
};

static struct portrait portray(struct go *go, const struct stack *stack)
{
	struct portrait *known = cache_find(&go->portraits, stack->hash, stack->count);
	if (known)
		return *known;
	known = cache_add(&go->portraits, MAX_PORTRAITS, stack->hash, stack->count, sizeof(*known));
	for (size_t i = 0; i < stack->count; i++) {
		const struct frame *frame = &stack->frames[i];
		if (!stack->cut && frame->language == LANGUAGE_GO && !frame->runtime)
			known->name = frame->function;
		known->waits_to_write |= name_matches(frame->function, "internal/poll.*.waitWrite");
	}
	if (stack->count)
		known->package = go_closed_package(stack_own_frame(stack)->function);
	if (!known->name && !stack->cut && stack->count > 1) {
		known->name = stack->frames[stack->count - 2].function;
		known->is_runtimes = name_matches(known->name, "runtime.* unique.*") &&
				     !name_matches(known->name, "runtime.main");
	}
	return *known;
}

static const char *describe_parking(struct go *go, const char *reason)
{
	const char **known = cache_find(&go->parkings, (uintptr_t)reason, 0);
	if (known)
		return *known;
	AUTO_FREE char *doing = !reason ? copy_string("parked")
				: strcmp(reason, "sleep") == 0
					? copy_string("sleeping")
					: format_string("parked [%s]", reason);
	known = cache_add(&go->parkings, MAX_WAIT_REASONS + 1, (uintptr_t)reason, 0,
			  sizeof(*known));
	return *known = intern(doing);
}

static void describe(struct reader *reader, struct goroutine *goroutine,
		     const struct stack_copy *copy)
{
	struct go *go = reader->go;
	struct coroutine *coroutine = &goroutine->coroutine;
	const struct g_record *record = &goroutine->record;
	trace_goroutine(go, record, copy, &reader->trace);
	goroutine->own_stack = name_trace(go, &reader->trace);
	set_stack(&coroutine->stack, stack_retain(goroutine->own_stack));
	struct portrait portrait = portray(go, coroutine->stack);
	coroutine->name = portrait.name;
	coroutine->is_runtimes = portrait.is_runtimes;
	coroutine->is_main = record->id == MAIN_GOROUTINE;
	reader->stirred |= !coroutine->is_runtimes;
	coroutine->doing = record->status == G_SYSCALL ? "in a system call or in C"
						       : "runnable but not running";
	if (record->status != G_WAITING)
		return;
	coroutine->state = THREAD_PARKED;
	if (portrait.waits_to_write)
		coroutine->misgiving = (struct misgiving){
			"it waits for room to write, or to connect",
			"see why the other end of that descriptor does not read"};
	if (record->wait_reason < MAX_WAIT_REASONS)
		coroutine->reason = go->layout.wait_reasons[record->wait_reason];
	coroutine->doing = describe_parking(go, coroutine->reason);
	if (!coroutine->is_runtimes)
		coroutine->wait = recognise_parking(go, &reader->trace, copy);
	if (waits_for_lock(coroutine))
		go->contended_packages |= portrait.package;
	coroutine->idle = !coroutine->wait.kind && reader->trace.end != TRACE_DAMAGED;
}

// Leaves in fresh those that wait for channels which are not yet known.
static void read_stacks(struct reader *reader, goroutine_list *fresh)
{
	reader->gather.pieces.count = fresh->count = 0;
	vec_each (goroutine, &reader->pending)
		gather_plan(&reader->gather, (*goroutine)->record.sp,
			    g_stack_size(&(*goroutine)->record));
	gather_read(&reader->gather, reader->go->process->target);
	for (size_t i = 0; i < reader->pending.count; i++) {
		struct goroutine *goroutine = reader->pending.at[i];
		const struct piece *piece = &reader->gather.pieces.at[i];
		struct stack_copy copy = {piece->address, piece->bytes ? piece->size : 0,
					  .bytes = piece->bytes};
		uint64_t hash = hash_bytes(copy.bytes, copy.size);
		if (!copy.size || hash == goroutine->stack_hash)
			continue;
		if (goroutine->own_stack)
			renew(reader, goroutine, goroutine->record);
		goroutine->stack_hash = hash;
		describe(reader, goroutine, &copy);
		if (wait_is_for_channels(&goroutine->coroutine.wait) && goroutine->record.waiting)
			vec_push(fresh, goroutine);
	}
}

// Each has a list of sudogs, one for each channel. We take a step along all the lists at once.
static void read_channels(struct reader *reader, goroutine_list *waiters)
{
	const struct go_layout *layout = &reader->go->layout;
	struct gather *gather = &reader->gather;
	gather->pieces.count = 0;
	vec_each (waiter, waiters)
		gather_plan(gather, (*waiter)->record.waiting,
			    MAX(layout->sudog.next, layout->sudog.channel) + 8);
	for (int step = 0; step < MAX_CHANNELS && waiters->count; step++) {
		gather_read(gather, reader->go->process->target);
		size_t kept = 0;
		for (size_t i = 0; i < waiters->count; i++) {
			struct piece piece = gather->pieces.at[i];
			if (!piece.bytes)
				continue;
			wait_add_channel(&waiters->at[i]->coroutine.wait,
					 image_u64(piece.bytes, layout->sudog.channel));
			piece.address = image_u64(piece.bytes, layout->sudog.next);
			gather->pieces.at[kept] = piece;
			waiters->at[kept] = waiters->at[i];
			kept += piece.address != 0;
		}
		gather->pieces.count = waiters->count = kept;
	}
}

static void read_batch(struct reader *reader, size_t first, size_t count, uint64_t addresses_at)
{
	uint64_t addresses[BATCH] = {0};
	target_read_some(reader->go->process->target, addresses_at, addresses, 8 * count);
	reader->now = clock_now();
	reader->pending.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct goroutine *goroutine = &reader->go->goroutines.at[first + i];
		goroutine->address = addresses[i];
		if (addresses[i])
			vec_push(&reader->pending, goroutine);
		else
			renew(reader, goroutine, (struct g_record){0});
	}
	goroutine_list waiters = {0};
	read_records(reader, false);
	for (int attempt = 0; attempt < ATTEMPTS && reader->pending.count; attempt++) {
		read_stacks(reader, &waiters);
		read_channels(reader, &waiters);
		read_records(reader, true);
	}
	vec_free(&waiters);
}

static void add_to_list(struct reader *reader, struct goroutine *goroutine)
{
	struct go *go = reader->go;
	struct coroutine *coroutine = &goroutine->coroutine;
	if (!goroutine->record.id)
		return;
	if (!coroutine->stack)
		coroutine->stack = stack_retain(
			g_stack_size(&goroutine->record) || goroutine->record.status != G_WAITING
				? go->moving
				: go->damaged);
	if (goroutine->record.status == G_RUNNING || goroutine->record.status == G_SYSCALL)
		vec_push(&go->on_threads, goroutine);
	goroutine->sightings++;
	coroutine->needs_pass =
		waits_for_lock(coroutine) && goroutine->sightings < SIGHTINGS_NEEDED;
	bool counts = coroutine->state == THREAD_PARKED && goroutine->sightings > 1;
	coroutine->watched_s = counts ? reader->now - goroutine->since : 0;
	reader->stirred |= !goroutine->own_stack;
	vec_push(&go->list.all, coroutine);
}

// Two listings that agree show that nothing ran between them, when the timers were read.
static void date_stillness(struct go *go, bool stirred)
{
	struct coroutine_list *list = &go->list;
	enum outside_cause cause = CAUSE_NONE;
	for (size_t i = 0; i < list->all.count && cause != CAUSE_EXPECTED; i++) {
		const struct goroutine *goroutine = (struct goroutine *)list->all.at[i];
		const struct coroutine *coroutine = &goroutine->coroutine;
		if (goroutine->record.status == G_SYSCALL &&
		    name_matches(coroutine->name, "os/signal.*"))
			cause = CAUSE_POSSIBLE;
		else if (coroutine->state != THREAD_PARKED ||
			 !(coroutine->wait.kind || coroutine->is_runtimes))
			cause = CAUSE_EXPECTED;
	}
	double now = list->read_at = clock_now();
	if (stirred || list->cause != CAUSE_NONE)
		go->still_since = now;
	list->cause = cause == CAUSE_EXPECTED ? cause : read_timers(go);
	list->cause = MAX(list->cause, cause);
	list->still_s = now - go->still_since;
}

void read_goroutines(struct go *go)
{
	struct go_slice all = {0};
	if (layout_find_variables(&go->layout, &go->table) &&
	    !go_read_slice(go->process->target, go->layout.all_gs, UINT64_MAX, &all))
		all.count = 0;
	// A damaged count is seldom the length of what can be read.
	size_t count = MIN(all.count, MAX_GOROUTINES);
	while (count && !go_word(go->process->target, all.at + 8 * (count - 1)))
		count /= 2;
	go->list.unread = all.count - count;
	go->list.all.count = go->on_threads.count = 0;
	go->listings++;
	while (go->goroutines.count < count)
		vec_push(&go->goroutines, (struct goroutine){0});
	struct reader reader = {.go = go, .stirred = go->listings == 1};
	for (size_t first = 0; first < count; first += BATCH) {
		size_t part = MIN(count - first, BATCH);
		read_batch(&reader, first, part, all.at + 8 * first);
		for (size_t i = 0; i < part; i++)
			add_to_list(&reader, &go->goroutines.at[first + i]);
	}
	date_stillness(go, reader.stirred || go->list.unread);
	gather_deinit(&reader.gather);
	trace_deinit(&reader.trace);
	vec_free(&reader.pending);
}

static bool is_on_stack_of(const struct task *task, const struct g_record *record)
{
	uint64_t sp = task->trace.frames.count ? vec_last(&task->trace.frames)->sp : 0;
	return sp >= record->stack_low && sp < record->stack_high;
}

void attach_goroutines(struct go *go)
{
	struct process_state *process = go->process;
	vec_each (each, &go->on_threads) {
		const struct g_record *record = &(*each)->record;
		struct coroutine *coroutine = &(*each)->coroutine;
		pid_t tid = (pid_t)go_word(process->target, record->m + go->layout.m.tid);
		const struct task *task = tid ? process_inner_task(process, tid) : NULL;
		bool sampled = task && is_on_stack_of(task, record);
		// It may have changed threads since they were read.
		for (size_t i = 0; !sampled && !(*each)->own_stack && i < process->tasks.count; i++)
			if ((sampled = is_on_stack_of(process->tasks.at[i], record)))
				task = process->tasks.at[i];
		coroutine->tid = task ? task->sample.tid : 0;
		set_stack(&coroutine->stack,
			  stack_retain(sampled ? task->stack : (*each)->own_stack ?: go->moving));
		if (!(*each)->own_stack) {
			coroutine->name = portray(go, coroutine->stack).name;
			coroutine->holds.count = 0;
			(*each)->was_asked = false;
		}
	}
}

bool copy_unmoved_stack(struct go *go, const struct goroutine *goroutine, struct stack_copy *ret)
{
	struct g_record record;
	*ret = (struct stack_copy){.start = goroutine->record.sp,
				   .size = g_stack_size(&goroutine->record)};
	ret->bytes = allocate(ret->size + 1, 1);
	return goroutine->own_stack &&
	       target_read(go->process->target, ret->start, ret->bytes, ret->size) &&
	       hash_bytes(ret->bytes, ret->size) == goroutine->stack_hash &&
	       g_record_read(go, goroutine->address, &record) &&
	       is_same_record(&record, &goroutine->record);
}

bool goroutine_has_stayed(struct go *go, const struct goroutine *goroutine)
{
	struct stack_copy copy;
	bool stayed = copy_unmoved_stack(go, goroutine, &copy);
	stack_copy_deinit(&copy);
	return stayed;
}

void forget_goroutines(struct go *go)
{
	vec_each (goroutine, &go->goroutines) {
		stack_release(goroutine->coroutine.stack);
		stack_release(goroutine->own_stack);
		vec_free(&goroutine->coroutine.holds);
	}
	vec_free(&go->goroutines);
	vec_free(&go->on_threads);
	vec_free(&go->list.all);
}
