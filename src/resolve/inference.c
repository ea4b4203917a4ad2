#include "resolve/inference.h"

#include "infer/wrappers.h"
#include "os/fd_index.h"
#include "resolve/suspects.h"
#include "resolve/tasks.h"
#include "runtimes/runtimes.h"

enum { QUIET_LOCKS_MARKED = 1, MAX_SHARERS = 32 };

// Where the word has no count that we know of, the suspects' own releases tell us its unit.
static unsigned holders_expected(const struct search *search, enum lock_mode *mode)
{
	const struct reading *reading = &search->entry->reading;
	*mode = reading->unnamed_mode;
	if (reading->unnamed_holders != HOLDERS_UNCOUNTED)
		return reading->unnamed_holders;
	uint64_t unit = 0;
	vec_each (suspect, &search->suspects) {
		if (!suspect->hold.subtracts || !is_reader_unit(suspect->hold.amount) ||
		    (unit && unit != suspect->hold.amount))
			return 1;
		unit = suspect->hold.amount;
	}
	if (!unit)
		return 1;
	*mode = MODE_SHARED;
	// Any higher bits are flags.
	return (unsigned)(reading->rule.value / unit & 0xffff);
}

static bool is_short_of_holders(const struct search *search)
{
	enum lock_mode mode;
	unsigned expected = holders_expected(search, &mode);
	return search->suspects.count < (expected == HOLDERS_UNLIMITED ? 1 : expected);
}

static void add_note(struct builder *builder, struct lock *lock, const char *why)
{
	lock->note = lock->note ? arena_format(&builder->snapshot->arena, "%s; %s", lock->note, why)
				: why;
}

// So that the verdict is neither a hang nor an all-clear.
static void call_unknown(struct builder *builder, struct lock *lock, const char *why)
{
	lock->kind = &kind_futex;
	lock->state = LOCK_UNKNOWN;
	lock->more_holders = false;
	add_note(builder, lock, why);
}

static const char *explain_failure(const struct search *search)
{
	if (search->cut_short)
		return "too many threads to search for its holder in one pass";
	vec_each (task, &search->entry->process->state.tasks)
		if ((*task)->sample.state == THREAD_RUNNING && !(*task)->trace.frames.count)
			return "it records no owner, and a running thread has no stack";
	return search->ran_out ? "it records no owner, and the search ran out of steps in some "
				 "thread's code"
			       : "it records no owner, and no thread's code is seen to hold it";
}

// Where snapshots follow each other closely, most waits are over by the next.
static bool has_only_brief_waits(const struct resolver *resolver, const struct lock *lock)
{
	vec_each (waiter, &lock->waiters)
		if (actor_wait_s(waiter->actor) >= resolver->options.settle_s)
			return false;
	return resolver->options.brief;
}

static bool is_worth_more_work(const struct search *search)
{
	return search->entry->lock->waiters.count && !search->is_brief;
}

// Where another process has the lock's memory, or 0.
static uint64_t address_in(const struct target *other, struct file_id file, uint64_t offset)
{
	vec_each (mapping, &other->mappings)
		if (mapping_shares(mapping, file, offset))
			return mapping->start + offset - mapping->offset;
	return 0;
}

// A semaphore in shared memory may be taken in any process that maps it.
static void question_sharers(struct search *search)
{
	struct lock_entry *entry = search->entry;
	struct resolver *resolver = search->builder->resolver;
	struct host *host = entry->process->state.host;
	const struct mapping *ours =
		target_mapping(entry->process->state.target, entry->wait.address);
	if (!ours || !host)
		return;
	struct file_id file = {ours->device, ours->inode};
	uint64_t offset = entry->wait.address - ours->start + ours->offset;
	vec_each (process, &resolver->processes) {
		struct lock_entry there = *entry;
		there.process = *process;
		there.wait.address = there.reading.rule.handle =
			address_in((*process)->state.target, file, offset);
		search->entry = &there;
		if (*process != entry->process && there.wait.address)
			search_question_all(search, false, STOP_FOR_ADDRESSES);
		search->entry = entry;
	}
	if (search->suspects.count || !is_worth_more_work(search))
		return;
	struct arena *arena = &search->builder->snapshot->arena;
	const char *others = "";
	vec_each (pid, fd_index_sharers(host, file, offset)) {
		if (resolver->sharers.count == MAX_SHARERS ||
		    (resolver_find(resolver, *pid) && !resolver_find(resolver, *pid)->followed))
			continue;
		vec_push(&resolver->sharers, *pid);
		others = arena_format(arena, "%s,%d", others, *pid);
	}
	entry->lock->advice = *others ? arena_format(arena,
						     "look for its taker among those that have it "
						     "open, with lockwatch dump -p %d%s",
						     entry->lock->pid, others)
				      : "no other process has it open, so its taker may have died: "
					"remove it from /dev/shm, and start its users again";
}

static void drop_suspects(struct search *search,
			  bool (*is_cleared)(const struct search *, const struct suspect *))
{
	size_t kept = 0;
	vec_each (suspect, &search->suspects)
		if (!is_cleared(search, suspect))
			search->suspects.at[kept++] = *suspect;
	search->suspects.count = kept;
}

static bool has_only_taken(const struct search *search, const struct suspect *suspect)
{
	(void)search;
	return !suspect->hold.may_release;
}

// A thread that took the lock and will not release it no longer holds it if another did that for
// it.
static bool may_have_changed_hands(const struct search *search)
{
	enum lock_mode mode;
	return search->entry->lock->kind->anyone_may_release &&
	       (search->is_handed_over ||
		(search->rivals &&
		 search->suspects.count + search->rivals > holders_expected(search, &mode)));
}

static bool has_never_taken(const struct search *search, const struct suspect *suspect)
{
	struct lock_rule rule;
	return !suspect->hold.by_past && lock_rule_for(search->entry, suspect->task, &rule) &&
	       ask_about_hold(search->entry, suspect->task, &rule, HAS_TAKEN_AND_MAY_RELEASE)
		       .never_took;
}

// Waiters that only pass through have the code of a lock's, and of an event's that each sets again
// for the next. It is a lock only if some thread has taken it.
static bool is_turnstile(struct search *search)
{
	if (search->awaits_registers || search->cut_short || !is_worth_more_work(search))
		return false;
	vec_each (waiter, &search->entry->lock->waiters)
		if (!builder_task(search->builder, waiter->actor)->wait.passes_through)
			return false;
	drop_suspects(search, has_never_taken);
	return !search->suspects.count;
}

static void name_suspects(struct search *search)
{
	struct lock *lock = search->entry->lock;
	size_t heard = search->suspects.count;
	enum lock_mode mode;
	size_t expected = holders_expected(search, &mode);
	if (heard <= expected && may_have_changed_hands(search))
		drop_suspects(search, has_only_taken);
	size_t found = search->suspects.count;
	if (found > expected)
		add_note(search->builder, lock,
			 "more threads seem to hold it than its word allows, so none is named");
	else if (found < heard)
		add_note(search->builder, lock,
			 "a thread took it, but another may have released it since");
	else if (!found)
		add_note(search->builder, lock, explain_failure(search));
	lock->more_holders = found != expected;
	for (size_t i = 0; i < found && found <= expected; i++) {
		search_accuse(search, &search->suspects.at[i], mode);
		// One that took it and will not release it may have left that to another thread.
		if (!search->suspects.at[i].hold.may_release && lock->kind->anyone_may_release)
			lock->any_holder = lock->more_holders = true;
	}
}

static void find_holders(struct builder *builder, struct lock_entry *entry)
{
	// The count only guards against a mistake if the true holder has been heard too, so the
	// first round is always whole. A waiter holds the lock only if it is deadlocked on it.
	static const struct {
		bool waiters;
		enum stops stops;
	} rounds[] = {{false, STOP_FOR_ADDRESSES},
		      {true, NO_STOPS},
		      {false, STOP_FOR_ANY_REGISTER},
		      {true, STOP_FOR_ADDRESSES}};
	struct search search = {.builder = builder,
				.entry = entry,
				.is_brief = has_only_brief_waits(builder->resolver, entry->lock)};
	for (size_t i = 0; i < ARRAY_SIZE(rounds) && !search.awaits_registers; i++)
		if (i == 0 || is_short_of_holders(&search))
			search_question_all(&search, rounds[i].waiters, rounds[i].stops);

	// Anyone may post a semaphore, so having taken one says little.
	search.looks_behind = entry->reading.unnamed_holders != HOLDERS_UNLIMITED &&
			      !search.awaits_registers && is_worth_more_work(&search);
	for (int waiters = 0; waiters < 2 && search.looks_behind; waiters++)
		if (is_short_of_holders(&search))
			search_question_all(&search, waiters, STOP_FOR_ADDRESSES);
	search.looks_behind = false;

	if (!entry->lock->is_private && entry->reading.unnamed_holders == HOLDERS_UNLIMITED &&
	    !search.awaits_registers)
		question_sharers(&search);

	if (is_turnstile(&search))
		call_unknown(
			builder, entry->lock,
			"its waiters only pass through, and no thread is seen to have taken it");
	else
		name_suspects(&search);
	vec_free(&search.suspects);
}

static void mark_frames(struct builder *builder, struct lock_entry *entry)
{
	vec_each (holder, &entry->lock->holders) {
		struct task *task = holder->actor ? builder_task(builder, holder->actor) : NULL;
		if (!task || task->process != &entry->process->state ||
		    is_out_of_steps(builder->resolver))
			continue;
		// A profile would follow the same code for each such lock, a hundred times a
		// second.
		if (entry->quiet && task->sample.at_instant && !task->sample.blocked &&
		    task->holds.count >= QUIET_LOCKS_MARKED)
			continue;
		struct hold hold =
			ask_about_hold(entry, task, &entry->reading.rule, WHERE_IT_RELEASES);
		if (hold.holds)
			holder->frame = holding_frame(task, &hold);
		// It ran on between its sample and the lock's reading, so its code has the last
		// word.
		if (task->sample.by_event && !entry->quiet)
			holder->current = hold.holds || (holder->current && !hold.refuted);
	}
}

void mark_wrappers(struct builder *builder, const struct lock_entry *entry)
{
	vec_each (waiter, &entry->lock->waiters) {
		const struct task *task = builder_task(builder, waiter->actor);
		if (!task || !waiter->actor->thread)
			continue;
		struct hold hold = infer_taker(task, &entry->reading.rule);
		int frame = hold.holds ? holding_frame(task, &hold) : 0;
		waiter->actor->wrappers = frame > 0 ? (unsigned)frame : 0;
	}
}

// Its stack reaches from libc's start of a thread to where it is, with no switch of stacks.
static bool is_plain_thread(const struct task *task)
{
	const struct stack *stack = task->stack;
	return task->trace.end == TRACE_COMPLETE && stack->count &&
	       stack->frames[stack->count - 1].runtime && !task->guest.frames.count;
}

// Where code moves between threads, the one that took a lock may have nothing more to do with it.
static void check_owner_stayed(struct builder *builder, struct lock_entry *entry)
{
	struct lock *lock = entry->lock;
	const struct holder *owner = lock->holders.at;
	if (lock->holders.count != 1 || owner->evidence != EVIDENCE_READ || owner->frame >= 0 ||
	    !owner->actor || !entry_may_be_passed_on(entry) ||
	    !runtime_moves_between_threads(&entry->process->state) ||
	    is_plain_thread(builder_task(builder, owner->actor)))
		return;
	add_note(builder, lock,
		 arena_format(&builder->snapshot->arena,
			      "it was taken on thread %d, by a coroutine that may have left it",
			      owner->tid));
	lock_drop_holders(lock);
}

static bool has_rule(const struct lock_entry *entry)
{
	const struct lock_rule *rule = &entry->reading.rule;
	return entry->lock->state == LOCK_HELD && (rule->word || rule->releases);
}

void infer_holders(struct builder *builder, struct lock_entry *entry)
{
	if (entry->wait.was_put_off)
		call_unknown(builder, entry->lock,
			     "too many sleepers to tell in one pass whether this is a lock");
	if (!has_rule(entry))
		return;
	if (entry->lock->holders.count) {
		mark_frames(builder, entry);
		check_owner_stayed(builder, entry);
	} else if (entry->reading.unnamed_holders) {
		find_holders(builder, entry);
	}
}

// Such a wait may take the mutex again before it returns, and we do not follow its code.
static bool may_retake(const struct actor *actor, const struct lock *lock)
{
	const struct lock *awaited = actor->waits_for;
	return awaited && (awaited->kind->is_unknown || awaited->kind == &kind_parked ||
			   (awaited->kind == &kind_condvar && (awaited->mutex ?: lock) == lock));
}

static bool find_releaser(struct builder *builder, struct lock_entry *entry, const bool *stuck)
{
	struct lock *lock = entry->lock;
	if (!has_rule(entry) || !entry_may_be_passed_on(entry) || lock->holders.count != 1 ||
	    lock->holders.at->evidence != EVIDENCE_READ)
		return false;
	// An owner that will release it, once it can, has not passed it on.
	if (lock->holders.at->frame >= 0 && lock->holders.at->actor->waits_for != lock)
		return false;
	struct search search = {.builder = builder, .entry = entry};
	vec_each (task, &entry->process->state.tasks) {
		const struct actor *actor = builder_actor(builder, *task);
		if (!stuck[actor->index] && !may_retake(actor, lock) && !search.cut_short)
			search_question(&search, *task, STOP_FOR_ADDRESSES);
	}
	vec_each (suspect, &search.suspects)
		search_accuse(&search, suspect, MODE_EXCLUSIVE);
	bool found = search.suspects.count;
	lock->any_holder |= found;
	vec_free(&search.suspects);
	return found;
}

bool infer_releasers(struct builder *builder)
{
	const struct snapshot *snapshot = builder->snapshot;
	AUTO_FREE bool *stuck = allocate(snapshot->actors.count + 1, sizeof(bool));
	bool found = false;
	vec_each (finding, &snapshot->findings) {
		if (!finding->kind->is_hang)
			continue;
		vec_each (actor, &finding->actors)
			stuck[(*actor)->index] = true;
		vec_each (actor, &finding->queued)
			stuck[(*actor)->index] = true;
	}
	vec_each (finding, &snapshot->findings)
		for (size_t i = 0; finding->kind->is_hang && i < finding->locks.count; i++)
			found |= find_releaser(builder,
					       builder_entry(builder, finding->locks.at[i]), stuck);
	return found;
}
