#include "runtimes/go/holds.h"

#include <sys/param.h>

#include "base/intern.h"
#include "runtimes/go/ahead.h"
#include "runtimes/go/goroutines.h"
#include "runtimes/go/traceback.h"
#include "runtimes/go/waits.h"

enum { STEPS_PER_PASS = 500000, STEPS_PER_GOROUTINE = 100000, STEPS_TO_BEGIN = 50 };
enum { MAX_DEFER_RECORDS = 64, MAX_STACKS = 50000, MAX_OPEN_DEFERS = 8 };
// Of goroutines with one stack, in each round. Where that many hold nothing, the rest are not
// asked.
static const unsigned quotas[] = {1, 4, 64};

struct yield {
	unsigned asked;
	bool holds;
};

struct inquiry {
	struct lookahead ahead;
	struct coroutine *coroutine;
	const struct task *task;
	struct ledger ledger; // with which the next frame resumes
	struct {
		uint64_t sp, closure;
	} records[MAX_DEFER_RECORDS]; // of deferred calls, newest first
	size_t record_count;
};

static uint64_t stack_word(const struct inquiry *inquiry, uint64_t address)
{
	uint64_t word;
	return task_read(inquiry->task, address, &word, sizeof(word)) ? word : 0;
}

static void read_defer_records(struct inquiry *inquiry, uint64_t record)
{
	const struct go_layout *layout = &inquiry->ahead.go->layout;
	for (; record && inquiry->record_count < MAX_DEFER_RECORDS; inquiry->record_count++) {
		inquiry->records[inquiry->record_count].sp =
			stack_word(inquiry, record + layout->defer.sp);
		inquiry->records[inquiry->record_count].closure =
			stack_word(inquiry, record + layout->defer.function);
		record = stack_word(inquiry, record + layout->defer.next);
	}
}

static void add_deferred(struct ledger *ledger, uint64_t closure)
{
	if (ledger->deferred_count < MAX_DEFERRED)
		ledger->deferred[ledger->deferred_count++] = closure;
}

// Most deferred calls have no record: their closures lie in the frame, with a bit for each.
static void add_open_defers(struct inquiry *inquiry, size_t frame, const struct go_site *site,
			    struct ledger *ledger)
{
	struct go *go = inquiry->ahead.go;
	const struct trace_frame *real = &inquiry->task->trace.frames.at[frame];
	uint64_t data = pclntab_data(&go->table, site, DATA_OPEN_DEFERS);
	if (!data || real->exact) // in its prologue, the bits are not yet cleared
		return;
	uint64_t variables = real->sp + (uint64_t)site->sp_delta - 8, slots[MAX_OPEN_DEFERS] = {0};
	uint8_t bits = (uint8_t)stack_word(inquiry, variables - pclntab_varint(&go->table, &data));
	uint32_t second = pclntab_varint(&go->table, &data);
	for (unsigned i = MAX_OPEN_DEFERS; i-- > 0;) {
		if (!go->layout.defer.lists_each_slot)
			slots[i] = variables - second + 8ULL * i;
		else if (i < second)
			slots[i] = variables - pclntab_varint(&go->table, &data);
	}
	for (unsigned i = 0; i < MAX_OPEN_DEFERS; i++)
		if (bits >> i & 1)
			add_deferred(ledger, stack_word(inquiry, slots[i]));
}

static bool all_release(const ledger_list *ledgers, lock_use use)
{
	vec_each (ledger, ledgers) {
		const struct ledger_entry *entry = ledger_find(ledger, use);
		if (!entry || !entry->released)
			return false;
	}
	return true;
}

static void add_hold(struct inquiry *inquiry, size_t frame, lock_use use, bool deferred)
{
	const struct trace *trace = &inquiry->task->trace;
	struct frame named[MAX_INLINED];
	size_t count = pclntab_frames(&inquiry->ahead.go->table, &trace->frames.at[frame], named);
	AUTO_FREE char *reason = format_string(
		inquiry->ahead.on_channels ? "its code goes on to receive from it in %s"
		: deferred		   ? "it has deferred the lock's release in %s"
			   : "its code goes on to release the lock in %s, without taking it first",
		named[count - 1].function);
	vec_push(&inquiry->coroutine->holds,
		 (struct coroutine_hold){use & ~(lock_use)1, use & 1 ? MODE_SHARED : MODE_EXCLUSIVE,
					 (unsigned)(trace->frames.count - 1 - frame),
					 intern(reason)});
	refute(&inquiry->ahead.refuted, use); // which settles it for the frames further out
}

// A frame that never returns holds what it releases anywhere.
static void add_holds(struct inquiry *inquiry, size_t frame, const struct endings *endings,
		      bool deferred)
{
	const ledger_list *candidates = endings->returned.count ? &endings->returned
					: endings->lost.count	? &endings->lost
								: &endings->passed;
	vec_each (ledger, candidates) {
		for (size_t i = 0; i < ledger->count; i++) {
			lock_use use = ledger->entries[i].use;
			if (ledger->entries[i].released &&
			    !is_refuted(&inquiry->ahead.refuted, use) &&
			    all_release(&endings->returned, use) &&
			    all_release(&endings->lost, use))
				add_hold(inquiry, frame, use, deferred);
		}
	}
}

// The caller may find taken whatever any path leaves so.
static void carry_out(struct ledger *into, const ledger_list *ledgers)
{
	vec_each (ledger, ledgers) {
		into->unknown = MAX(into->unknown, ledger->unknown);
		for (size_t i = 0; i < ledger->count; i++) {
			const struct ledger_entry *entry = &ledger->entries[i];
			if (entry->taken && !ledger_find(into, entry->use))
				ledger_take(into, entry->use);
		}
	}
}

static void ask_frame(struct inquiry *inquiry, size_t frame, const struct go_site *site)
{
	if (!inquiry->ahead.on_channels && !function_mentions(inquiry->ahead.go, site))
		return;
	struct ledger ledger = inquiry->ledger;
	for (size_t i = inquiry->record_count; i-- > 0;)
		if (inquiry->records[i].sp == inquiry->task->trace.frames.at[frame].sp)
			add_deferred(&ledger, inquiry->records[i].closure);
	struct endings code, deferred;
	run_frame(&inquiry->ahead, frame, &ledger, &code);
	add_open_defers(inquiry, frame, site, &ledger);
	run_deferred(&inquiry->ahead, frame, &ledger, &deferred);
	add_holds(inquiry, frame, &deferred, true);
	add_holds(inquiry, frame, &code, false);
	if (code.returned.count && !code.lost.count)
		inquiry->ledger = (struct ledger){0};
	carry_out(&inquiry->ledger, &code.returned);
	endings_deinit(&code);
	endings_deinit(&deferred);
}

static void ask_frames(struct inquiry *inquiry)
{
	struct go *go = inquiry->ahead.go;
	const struct task *task = inquiry->task;
	// One that has been woken is still in the call, and will leave it with the lock.
	struct coroutine_wait wait = recognise_parking(go, &task->trace, &task->sample.copy);
	bool is_taking = wait.kind && wait.kind->role == ROLE_LOCK;
	if (inquiry->ahead.on_channels)
		is_taking = ledger_take(&inquiry->ledger, inquiry->coroutine->wait.address);
	else if (is_taking)
		ledger_take(&inquiry->ledger, use_of(wait.address, wait.mode));
	for (size_t at = 0; at < task->trace.frames.count && inquiry->ahead.steps_left > 0; at++) {
		struct go_site site;
		if (!pclntab_site(&go->table, frame_address(&task->trace.frames.at[at]), &site))
			continue;
		if (!is_taking && (part_locks(site.method) || site.method == PART_LOCK_SLOW))
			is_taking = ledger_take(&inquiry->ledger, 0);
		if (site.part == PART_OTHER && !(site.package & ~go->contended_packages))
			ask_frame(inquiry, at, &site);
	}
}

// Returns the steps that it took.
static long ask_task(struct go *go, struct goroutine *goroutine, const struct task *task,
		     bool on_channels)
{
	struct inquiry inquiry = {
		.ahead = {.go = go, .steps_left = STEPS_PER_GOROUTINE, .on_channels = on_channels},
		.coroutine = &goroutine->coroutine,
		.task = task};
	world_init(&inquiry.ahead.world, task);
	// The list of one that is running is not of the same moment as its stack.
	if (goroutine->own_stack)
		read_defer_records(&inquiry, goroutine->record.deferred);
	ask_frames(&inquiry);
	return STEPS_PER_GOROUTINE - inquiry.ahead.steps_left;
}

static long ask(struct go *go, struct goroutine *goroutine)
{
	goroutine->was_asked = true;
	goroutine->packages_asked = go->contended_packages;
	goroutine->coroutine.holds.count = 0;
	if (!goroutine->own_stack) {
		const struct task *task = process_task(go->process, goroutine->coroutine.tid);
		return task && task->trace.frames.count ? ask_task(go, goroutine, task, false) : 0;
	}
	struct stack_copy copy;
	long steps = 0;
	if (copy_unmoved_stack(go, goroutine, &copy)) {
		struct task task = {.sample.copy = copy, .process = go->process};
		trace_goroutine(go, &goroutine->record, &copy, &task.trace);
		steps = ask_task(go, goroutine, &task, false);
		if (goroutine->coroutine.wait.kind == &kind_send)
			steps += ask_task(go, goroutine, &task, true);
		trace_deinit(&task.trace);
	}
	stack_copy_deinit(&copy);
	return steps;
}

static struct yield *yield_of(struct go *go, const struct stack *stack)
{
	return cache_find(&go->yields, stack->hash, 0)
		       ?: cache_add(&go->yields, MAX_STACKS, stack->hash, 0, sizeof(struct yield));
}

// A few of each stack come first, so that a crowd cannot hide the odd one out.
void infer_goroutine_holds(struct go *go)
{
	long steps_left = STEPS_PER_PASS;
	cache_clear(&go->yields);
	for (size_t round = 0; round <= ARRAY_SIZE(quotas); round++) {
		vec_each (each, &go->list.all) {
			struct goroutine *goroutine = (struct goroutine *)*each;
			if ((*each)->is_runtimes || !(*each)->stack->count || steps_left <= 0)
				continue;
			struct yield *yield = yield_of(go, (*each)->stack);
			bool was_asked = goroutine->was_asked &&
					 goroutine->packages_asked == go->contended_packages;
			if (!was_asked && (round < ARRAY_SIZE(quotas) ? yield->asked < quotas[round]
								      : yield->holds)) {
				steps_left -= STEPS_TO_BEGIN + ask(go, goroutine);
				yield->asked++;
			}
			yield->asked += was_asked && !round;
			yield->holds |= (*each)->holds.count > 0;
		}
	}
}
