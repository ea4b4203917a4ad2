#include "resolve/coroutines.h"

#include "analysis/events.h"
#include "base/hash.h"
#include "infer/holds.h"
#include "process/coroutine.h"
#include "runtimes/runtime.h"
#include "runtimes/runtimes.h"

// That a coroutine goes on to release a lock.
struct release {
	const struct coroutine_hold *hold;
	struct actor *actor;
};

typedef VEC(struct release) release_list;

static const struct coroutine_list *list_of(const struct resolver_process *process,
					    const struct found_runtime *found)
{
	const struct resolver *resolver = process->resolver;
	return found->runtime->scheduler->list(found->state,
					       fmax(resolver->now, resolver->held_at));
}

// The actors of a process, in step with its tasks and then with its list of coroutines.
static struct actor **threads_of(const struct builder *builder,
				 const struct resolver_process *process)
{
	return builder->snapshot->actors.at + process->first_actor;
}

static struct actor **coroutines_of(const struct builder *builder,
				    const struct resolver_process *process)
{
	return threads_of(builder, process) + process->state.tasks.count;
}

// While its threads are stopped, a wait that stays as it is shows nothing.
static void date_coroutine(struct resolver *resolver, struct actor *actor,
			   const struct coroutine *coroutine, bool halted)
{
	double settle_s = resolver->options.settle_s;
	if (!isnan(coroutine->parked_since))
		actor->parked_s = fmax(resolver->round_began - coroutine->parked_since, 0);
	if (halted)
		return;
	actor->watched_s = coroutine->needs_pass ? 0 : coroutine->watched_s;
	resolver->unproven |=
		coroutine->needs_pass && settle_s > 0 && coroutine->watched_s >= settle_s;
	if (coroutine->misgiving.why && actor_wait_s(actor) < settle_s)
		resolver_wait_for_age(resolver, settle_s - actor_wait_s(actor));
	else
		actor->misgiving = coroutine->misgiving;
}

static void add_wait(struct builder *builder, struct resolver_process *process,
		     const struct runtime *runtime, struct actor *actor,
		     const struct coroutine_wait *its)
{
	struct wait wait = {.family = &runtime_waits,
			    .explained_by = runtime,
			    .kind = its->kind,
			    .address = its->address,
			    .size = its->size,
			    .key = its->key ? hash_mix(its->key, (uint64_t)actor->pid) : 0,
			    .mode = its->mode,
			    .layout = its->layout};
	actor->wait_mode = its->mode;
	lock_add_waiter(builder_lock(builder, process, &wait)->lock, actor);
}

// Returns whether the process is stopped.
static bool describe_carriers(const struct builder *builder, const struct resolver_process *process)
{
	bool halted = false;
	for (size_t i = 0; i < process->state.tasks.count; i++) {
		struct actor *thread = threads_of(builder, process)[i];
		halted |= thread->state == THREAD_STOPPED;
		if (thread->housekeeper && thread->state == THREAD_PARKED && !thread->waits_for) {
			thread->listening = true;
			thread->doing = "idle in the scheduler";
		}
	}
	return halted;
}

void add_coroutines(struct builder *builder, struct resolver_process *process)
{
	const struct found_runtime *found = scheduler_of(&process->state);
	if (!found)
		return;
	const struct scheduler *scheduler = found->runtime->scheduler;
	const struct coroutine_list *list = list_of(process, found);
	bool halted = describe_carriers(builder, process);
	// Reading many takes long, and no wait may be dated from before its own reading.
	builder->resolver->round_began = fmax(builder->resolver->round_began, list->read_at);
	vec_each (each, &list->all) {
		const struct coroutine *coroutine = *each;
		struct actor *actor = snapshot_add_actor(builder->snapshot, scheduler->noun,
							 process->state.target->pid, coroutine->id,
							 coroutine->stack);
		vec_push(&builder->members, (struct member){.coroutine = coroutine});
		actor->runtime = scheduler->runtime;
		actor->name = coroutine->name;
		actor->state = coroutine->state;
		actor->doing = coroutine->doing;
		actor->wait_reason = coroutine->reason;
		actor->on_tid = coroutine->tid;
		actor->listening = coroutine->idle;
		actor->housekeeper = coroutine->is_runtimes;
		date_coroutine(builder->resolver, actor, coroutine, halted);
		if (coroutine->wait.kind)
			add_wait(builder, process, found->runtime, actor, &coroutine->wait);
		const struct task *task =
			coroutine->tid ? process_task(&process->state, coroutine->tid) : NULL;
		const struct actor *thread = task ? builder_actor(builder, task) : NULL;
		if (thread && thread->state == THREAD_PARKED) {
			actor->state = THREAD_PARKED;
			actor->listening = thread->listening;
			actor->parked_s = thread->parked_s;
			actor->doing = arena_format(&builder->snapshot->arena, "%s, on thread %d",
						    thread->doing, coroutine->tid);
		}
	}
}

static bool is_coroutines_lock(const struct lock_entry *entry)
{
	return entry->wait.explained_by && entry->wait.explained_by->scheduler;
}

static bool lacks_holders(const struct lock_entry *entry)
{
	const struct lock *lock = entry->lock;
	if (lock->state != LOCK_HELD || lock->holders.count)
		return false;
	return is_coroutines_lock(entry) ? entry->reading.unnamed_holders > 0
					 : lock->kind == &kind_mutex && entry->reading.claims.count;
}

// The call of C that a coroutine is in may yet take the native lock that it goes on to release.
static bool may_take_first(const struct lock_entry *entry, const struct task *task)
{
	long steps_left = 0;
	struct sought_lock lock = {&entry->reading.rule, entry->wait.address, entry->wait.size};
	return !task->sample.blocked || task->wait.address == entry->wait.address ||
	       infer_hold(task, &lock, false, &steps_left).refuted;
}

static int frame_at_depth(const struct stack *stack, unsigned depth)
{
	for (size_t i = stack->count; i-- > 0;)
		if (!stack->frames[i].inlined && !depth--)
			return (int)i;
	return -1;
}

// While its thread waits for something, that thread is the one which the graph must lead to.
static void accuse(struct builder *builder, struct lock_entry *entry, const struct release *release)
{
	struct actor *actor = release->actor;
	const char *reason = release->hold->reason;
	const struct task *task = process_task(&entry->process->state, actor->on_tid);
	if (task && task->wait.family && actor->stack == task->stack) {
		vec_push(&entry->assumed_waiting, actor);
		reason = arena_format(&builder->snapshot->arena, "it runs %s, and %s",
				      actor_label(actor).text, reason);
		actor = builder_actor(builder, task);
	}
	lock_add_holder(entry->lock, (struct holder){.pid = actor->pid,
						     .tid = actor_tid(actor),
						     .actor = actor,
						     .mode = release->hold->mode,
						     .evidence = EVIDENCE_INFERRED,
						     .reason = reason,
						     .current = true, // the stack is the evidence
						     .frame = frame_at_depth(
							     actor->stack, release->hold->depth)});
}

static const struct release *first_release(const release_list *releases, uint64_t address)
{
	size_t low = 0;
	for (size_t high = releases->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (releases->at[middle].hold->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < releases->count ? &releases->at[low] : NULL;
}

static bool is_release_of(const release_list *releases, const struct release *release,
			  const struct lock *lock)
{
	return release && release < releases->at + releases->count &&
	       release->hold->address == lock->address;
}

static void name_holders(struct builder *builder, struct lock_entry *entry,
			 const release_list *releases)
{
	struct lock *lock = entry->lock;
	bool own = is_coroutines_lock(entry);
	size_t expected = own ? entry->reading.unnamed_holders : 1;
	release_list found = {0};
	for (const struct release *release = first_release(releases, lock->address);
	     is_release_of(releases, release, lock); release++) {
		const struct task *task =
			process_task(&entry->process->state, release->actor->on_tid);
		if (own ? release->hold->mode == entry->reading.unnamed_mode
			: !release->actor->on_tid || (task && !may_take_first(entry, task)))
			vec_push(&found, *release);
	}
	for (size_t i = 0; i < found.count && found.count <= expected; i++)
		accuse(builder, entry, &found.at[i]);
	lock->more_holders = found.count != expected;
	const char *why =
		found.count > expected
			? "more seem to hold it than its word allows, so none is named"
			: "it records no owner, and no code is seen to go on to release it";
	if (own && !lock->holders.count)
		lock->note = lock->note ? arena_format(&builder->snapshot->arena, "%s; %s",
						       lock->note, why)
					: why;
	else if (!own && lock->holders.count)
		lock->note = NULL; // which said that its owner means nothing
	vec_free(&found);
}

// Where snapshots follow each other closely, most waits are over by the next.
static bool may_be_jammed(const struct lock_entry *entry)
{
	const struct resolver_options *options = &entry->process->resolver->options;
	const struct lock *lock = entry->lock;
	return lock->kind == &kind_send && lock->address &&
	       (!options->brief || actor_wait_s(lock->waiters.at->actor) >= options->settle_s);
}

// Of those that go on to receive from a channel, the next that is itself behind a jammed one.
static const struct release *next_jammed(const release_list *releases, const struct lock *channel,
					 const struct release *after)
{
	for (const struct release *release = after ? after + 1
						   : first_release(releases, channel->address);
	     is_release_of(releases, release, channel); release++) {
		const struct lock *awaited = release->actor->waits_for;
		if (awaited && awaited != channel && awaited->kind == &kind_jammed_send)
			return release;
	}
	return NULL;
}

// Anyone may receive from a channel, so it has holders only where senders wait for each other.
static void find_jams(struct builder *builder, const struct resolver_process *process,
		      const release_list *releases)
{
	enum { MOST_SWEEPS = 16 };
	VEC(struct lock_entry *) channels = {0};
	vec_each (entry, &builder->entries) {
		if ((*entry)->process == process && may_be_jammed(*entry)) {
			(*entry)->lock->kind = &kind_jammed_send;
			vec_push(&channels, *entry);
		}
	}
	for (size_t sweep = 0, before = 0; channels.count != before; sweep++) {
		before = channels.count;
		channels.count = 0;
		for (size_t i = 0; i < before; i++) {
			struct lock *lock = channels.at[i]->lock;
			if (sweep < MOST_SWEEPS && next_jammed(releases, lock, NULL))
				channels.at[channels.count++] = channels.at[i];
			else
				lock->kind = &kind_send;
		}
	}
	vec_each (entry, &channels) {
		struct lock *lock = (*entry)->lock;
		for (const struct release *at = NULL; (at = next_jammed(releases, lock, at));)
			accuse(builder, *entry, at);
		lock->any_holder = lock->more_holders = true;
		lock->advice = NULL;
	}
	vec_free(&channels);
}

static int compare_releases(const void *left, const void *right)
{
	const struct release *a = left, *b = right;
	return COMPARE(a->hold->address, b->hold->address) ?: COMPARE(a->actor->id, b->actor->id);
}

void infer_coroutine_holders(struct builder *builder, struct resolver_process *process)
{
	const struct found_runtime *found = scheduler_of(&process->state);
	bool wanted = false;
	for (size_t i = 0, channels = 0; found && !wanted && i < builder->entries.count; i++) {
		const struct lock_entry *entry = builder->entries.at[i];
		wanted = entry->process == process &&
			 (lacks_holders(entry) || (may_be_jammed(entry) && channels++));
	}
	if (!wanted)
		return;
	const struct coroutine_list *list = list_of(process, found);
	found->runtime->scheduler->infer_holds(found->state);
	release_list releases = {0};
	for (size_t i = 0; i < list->all.count; i++)
		vec_each (hold, &list->all.at[i]->holds)
			vec_push(&releases,
				 (struct release){hold, coroutines_of(builder, process)[i]});
	vec_sort(&releases, compare_releases);
	vec_each (entry, &builder->entries)
		if ((*entry)->process == process && lacks_holders(*entry))
			name_holders(builder, *entry, &releases);
	find_jams(builder, process, &releases);
	vec_free(&releases);
}

// Any other thread might call the runtime, and wake one.
static bool only_scheduler_runs(const struct builder *builder,
				const struct resolver_process *process)
{
	const struct process_state *state = &process->state;
	for (size_t i = 0; i < state->tasks.count; i++) {
		const struct actor *thread = threads_of(builder, process)[i];
		if (!thread->housekeeper || thread->state == THREAD_STOPPED)
			return false;
	}
	return true;
}

// The usual mistake is an Add with no Done, in a program whose other goroutines carry on.
static void doubt_wait_groups(struct builder *builder, const struct resolver_process *process,
			      const struct found_runtime *found, size_t count)
{
	const struct resolver_options *options = &builder->resolver->options;
	bool asked = false;
	for (size_t i = 0; i < count; i++) {
		struct actor *actor = coroutines_of(builder, process)[i];
		if (!actor->waits_for || actor->waits_for->kind != &kind_wait_group ||
		    (options->brief && actor_wait_s(actor) < options->settle_s))
			continue;
		if (!asked && found->runtime->scheduler->may_finish(found->state))
			return;
		asked = actor->expects_result = true;
		if (actor_wait_s(actor) < options->settle_s)
			resolver_wait_for_age(builder->resolver,
					      options->settle_s - actor_wait_s(actor));
	}
}

void find_coroutine_standstill(struct builder *builder, struct resolver_process *process)
{
	struct resolver *resolver = builder->resolver;
	const struct found_runtime *found = scheduler_of(&process->state);
	const struct coroutine_list *list = found ? list_of(process, found) : NULL;
	if (list)
		doubt_wait_groups(builder, process, found, list->all.count);
	if (!list || list->cause == CAUSE_EXPECTED || list->unread ||
	    !only_scheduler_runs(builder, process))
		return;
	double left_s = fmax(resolver->options.settle_s, LEAST_EVENT_WAIT_S) - list->still_s;
	bool sealed = list->cause == CAUSE_NONE &&
		      (resolver->single_moment ? resolver->nobody_woken : left_s <= 0);
	if (list->cause == CAUSE_NONE && !sealed)
		resolver_wait_for_age(resolver, left_s);
	((struct process *)snapshot_process(builder->snapshot, process->state.target->pid))
		->at_standstill = sealed;
	for (size_t i = 0; i < list->all.count; i++) {
		struct actor *actor = coroutines_of(builder, process)[i];
		actor->enclosed = sealed && actor->waits_for;
		// A daemon at rest may wait for a signal or a timer in just this way.
		actor->expects_result = waits_for_event(actor) &&
					(list->all.at[i]->is_main ||
					 (sealed && actor->waits_for->kind->gives_result));
	}
}

bool coroutine_is_steady(const struct builder *builder, const struct actor *actor)
{
	const struct coroutine *coroutine = builder->members.at[actor->index].coroutine;
	// At a standstill, two lists have shown that already.
	if (builder->resolver->single_moment || actor->enclosed)
		return true;
	const struct found_runtime *found =
		scheduler_of(&resolver_find(builder->resolver, actor->pid)->state);
	return found && !coroutine->needs_pass &&
	       found->runtime->scheduler->has_stayed(found->state, coroutine);
}
