#include "resolve/lock_names.h"

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "resolve/inference.h"
#include "resolve/lock_argument.h"
#include "symbols/locals.h"

enum { MAX_FRAMES = 24, WAITERS_ASKED = 4, HOLDERS_ASKED = 2 };
// After so long out of sight, the memory may have become another object.
static const double FORGET_S = 2;
// A running holder has another stack in every pass, and soon nothing new to tell.
enum { EAGER_ASKINGS = 8 };
static const double ASK_AGAIN_S = 2;

struct lock_name {
	UT_hash_handle hh;
	uint64_t key;
	uint64_t witnesses; // a hash of the stacks last asked
	double seen_at, ask_after;
	unsigned askings;
	struct local_name typed;
	const char *place, *typed_place; // the second if the type is only a wrapper's
};

static struct frame_state state_of(const struct task *task, size_t index)
{
	const struct trace *trace = &task->trace;
	return (struct frame_state){
		.address = frame_address(&trace->frames.at[index]),
		.cfa = index + 1 < trace->frames.count ? trace->frames.at[index + 1].sp : 0,
		.registers = trace_registers(trace, task->process->target->arch, index),
	};
}

static bool is_settled(struct local_name name)
{
	return name.text && !name.weak;
}

static void ask_frame(const struct lock_entry *entry, const struct task *task, size_t index,
		      struct local_name *best)
{
	struct process_state *process = task->process;
	const struct trace *trace = &task->trace;
	struct frame_state frame = state_of(task, index), caller;
	if (index + 1 < trace->frames.count && !trace->frames.at[index + 1].exact) {
		caller = state_of(task, index + 1);
		frame.caller = &caller;
	}
	// Further out, a lock call is one that a signal or a callback interrupted.
	if (task->wait.family && task->wait.address == entry->wait.address && index &&
	    index <= task->wait.inner_frames + 1 && !trace->frames.at[index].exact)
		registers_from_lock(&process->code, &entry->wait, &frame.registers);
	struct local_name name = symbols_local_name(process->symbols, process->target, &frame,
						    entry->wait.address, entry->wait.size);
	if (name.text && (!best->text || !name.weak))
		*best = name;
}

// The thread on whose stack a lock lies has the variable itself.
static void ask_stack_owner(const struct lock_entry *entry, struct local_name *best)
{
	uint64_t address = entry->wait.address;
	const struct mapping *mapping = target_mapping(entry->process->state.target, address);
	if (mapping && starts_with(mapping->path, "[heap]"))
		return;
	vec_each (task, &entry->process->state.tasks) {
		const struct trace *trace = &(*task)->trace;
		if (!trace->frames.count || address < trace->frames.at[0].sp ||
		    address >= vec_last(&trace->frames)->sp)
			continue;
		for (size_t i = 0; i < trace->frames.count; i++)
			if (frame_contains(*task, i, address))
				ask_frame(entry, *task, i, best);
	}
}

static size_t choose_witnesses(const struct builder *builder, const struct lock_entry *entry,
			       const struct task **ret)
{
	const struct lock *lock = entry->lock;
	size_t count = 0;
	vec_each (waiter, &lock->waiters) {
		const struct task *task = builder_task(builder, waiter->actor);
		bool repeats = !task || task->process != &entry->process->state;
		for (size_t i = 0; i < count && !repeats; i++)
			repeats |= ret[i]->stack->hash == task->stack->hash;
		if (!repeats && count < WAITERS_ASKED)
			ret[count++] = task;
	}
	for (size_t i = 0; i < lock->holders.count && i < HOLDERS_ASKED; i++) {
		const struct actor *thread = lock->holders.at[i].actor;
		if (actor_tid(thread) && thread->pid == lock->pid)
			ret[count++] = builder_task(builder, thread);
	}
	return count;
}

static const struct frame *taking_site(const struct lock *lock)
{
	vec_each (waiter, &lock->waiters) {
		const struct frame *frame = actor_wait_site(waiter->actor);
		if (frame && !frame->runtime && frame->module)
			return frame;
	}
	return NULL;
}

// Whether the name is that of the class or the argument of a function that wraps the lock call,
// and so common to every lock that is taken through it.
static bool names_wrapper(const struct builder *builder, const struct lock_entry *entry,
			  struct local_name name)
{
	const struct actor *waiter = entry->lock->waiters.at->actor;
	const struct task *task = builder_task(builder, waiter);
	const char *member = strrchr(name.text, ':');
	if (name.weak || !member || !task || task->process != &entry->process->state)
		return name.weak;
	struct local_name inside = {0};
	for (size_t i = 0, real = 0; i < waiter->wrappers; i++) {
		const struct frame *frame = &waiter->stack->frames[i];
		if (!frame->runtime && frame->function &&
		    strncmp(frame->function, name.text, (size_t)(member - name.text)) == 0)
			return true;
		if (!frame->runtime && !frame->inlined)
			ask_frame(entry, task, real, &inside);
		real += !frame->inlined;
	}
	return inside.text == name.text;
}

static void name_by_place(const struct builder *builder, const struct lock_entry *entry,
			  struct lock_name *known)
{
	const struct frame *site = taking_site(entry->lock);
	if (!site)
		return;
	known->place = known->place ?: intern(lock_name_at(entry->lock, site).text);
	if (known->typed.text && !known->typed_place &&
	    names_wrapper(builder, entry, known->typed)) {
		AUTO_FREE char *name =
			format_string("%s in %s", known->typed.text, frame_place(site).text);
		known->typed_place = intern(name);
	}
}

static void name_lock(struct builder *builder, struct lock_entry *entry)
{
	struct resolver *resolver = builder->resolver;
	struct lock *lock = entry->lock;
	struct lock_name *known;
	HASH_FIND(hh, resolver->lock_names, &lock->key, sizeof(lock->key), known);
	if (!known) {
		known = allocate(1, sizeof(*known));
		known->key = lock->key;
		HASH_ADD(hh, resolver->lock_names, key, sizeof(known->key), known);
	}
	const struct task *witnesses[WAITERS_ASKED + HOLDERS_ASKED];
	size_t count = choose_witnesses(builder, entry, witnesses);
	uint64_t hash = 1;
	for (size_t i = 0; i < count; i++)
		hash = hash_mix(hash,
				witnesses[i]->stack->hash + witnesses[i]->sample.registers.known);
	if (hash != known->witnesses && resolver->now >= known->ask_after) {
		known->witnesses = hash;
		known->ask_after =
			++known->askings < EAGER_ASKINGS ? 0 : resolver->now + ASK_AGAIN_S;
		struct local_name best = {0};
		ask_stack_owner(entry, &best);
		for (size_t i = 0; i < count; i++)
			for (size_t at = 0; at < witnesses[i]->trace.frames.count &&
					    at < MAX_FRAMES && !is_settled(best);
			     at++)
				ask_frame(entry, witnesses[i], at, &best);
		if (is_settled(best) && best.text != known->typed.text)
			known->typed_place = NULL;
		if (is_settled(best) || !known->typed.text)
			known->typed = best;
		name_by_place(builder, entry, known);
	}
	known->seen_at = resolver->now;
	lock->name = known->typed_place ?: known->typed.text ?: known->place;
}

static void drop_names_before(struct resolver *resolver, double time)
{
	struct lock_name *name = resolver->lock_names;
	HASH_CLEAR(hh, resolver->lock_names);
	for (struct lock_name *next; name; name = next) {
		next = name->hh.next;
		if (name->seen_at < time)
			free(name);
		else
			HASH_ADD(hh, resolver->lock_names, key, sizeof(name->key), name);
	}
}

// There may be one for each coroutine, and its place says no more than that one's stack.
static bool is_coroutines_event(const struct lock *lock)
{
	return lock->kind->role == ROLE_EVENT && lock->waiters.count &&
	       !lock->waiters.at->actor->thread;
}

void name_locks(struct builder *builder)
{
	vec_each (each, &builder->entries) {
		struct lock_entry *entry = *each;
		mark_wrappers(builder, entry);
		if (!entry->lock->name && entry->wait.address &&
		    !is_coroutines_event(entry->lock) &&
		    !target_module(entry->process->state.target, entry->wait.address))
			name_lock(builder, entry);
	}
	drop_names_before(builder->resolver, builder->resolver->now - FORGET_S);
	snapshot_mark_namesakes(builder->snapshot);
}

void lock_names_forget(struct resolver *resolver)
{
	hash_destroy(resolver->lock_names, free);
}
