#include "symbols/later.h"

#include <string.h>

#include "analysis/findings.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/keyed.h"
#include "model/missing_names.h"
#include "symbols/fetch.h"
#include "symbols/module_names.h"
#include "symbols/saved_target.h"

// A snapshot has no sizes. Known lock types need none, and the rest are mostly one futex word.
enum { LOCK_SIZE = 4 };
// A debug file may lead to a dwz file.
enum { FETCH_ROUNDS = 2 };

enum { MAX_REMEMBERED_FRAMES = 1 << 20 };

// A recording shows the same stack over and over.
struct named_stack {
	UT_hash_handle hh;
	struct stack *old, *named; // a reference to each is ours
	bool is_better;
	size_t new_indices[]; // where each of the old frames has moved to
};

struct named_process {
	UT_hash_handle hh;
	uint64_t key; // of its pid and its modules
	size_t seen;  // the number of the last snapshot that had it
	struct target *target;
	struct symbols *symbols;
	struct named_stack *stacks;
	size_t frame_count; // in those
};

struct naming {
	struct symbol_options options;
	double begun;
	size_t snapshots;
	struct named_process *processes;

	// In hand.
	struct snapshot *snapshot;
	struct named_process *process;
	bool renamed; // a frame or a lock of it
};

static const struct module *findable_module(const struct naming *naming, uint64_t address)
{
	const struct module *module = target_module(naming->process->target, address);
	return module && module->build_id ? module : NULL;
}

// How many frames take the place of this one, or 0 if we know no better.
static size_t better_frames(struct naming *naming, const struct stack *stack, size_t index,
			    const struct frame **ret)
{
	const struct frame *old = &stack->frames[index], *inner = index ? old - 1 : NULL;
	bool is_return_address = inner && !inner->signal;
	const struct module *module = findable_module(naming, old->pc - is_return_address);
	if (old->file || old->inlined || old->signal || (inner && inner->inlined) || !module ||
	    module->name != old->module || old->pc - module->bias != old->offset)
		return 0;
	size_t count = symbols_frames(naming->process->symbols, old->pc, is_return_address, ret);
	const struct frame *real = &(*ret)[count - 1];
	return real->function && (!old->function || real->file) ? count : 0;
}

static const struct named_stack *name_stack(struct naming *naming, struct stack *old)
{
	struct named_stack *known;
	HASH_FIND_PTR(naming->process->stacks, &old, known);
	if (known)
		return known;
	known = allocate(1, sizeof(*known) + old->count * sizeof(*known->new_indices));
	VEC(struct frame) frames = {0};
	for (size_t i = 0; i < old->count; i++) {
		const struct frame *better = NULL;
		size_t count = better_frames(naming, old, i, &better);
		for (size_t j = 0; j < count; j++)
			vec_push(&frames, better[j]);
		known->is_better |= count > 0;
		if (!count)
			vec_push(&frames, old->frames[i]);
		known->new_indices[i] = frames.count - 1;
	}
	known->old = stack_retain(old);
	known->named = stack_create(frames.at, frames.count, old->cut);
	vec_free(&frames);
	naming->process->frame_count += old->count + 1;
	HASH_ADD_PTR(naming->process->stacks, old, known);
	return known;
}

static void replace_stack(struct naming *naming, struct stack **stack)
{
	struct stack *old = *stack;
	const struct named_stack *known = name_stack(naming, old);
	naming->renamed |= known->is_better;
	*stack = stack_retain(known->named);
	stack_release(old);
}

static void named_stack_destroy(struct named_stack *stack)
{
	stack_release(stack->old);
	stack_release(stack->named);
	free(stack);
}

static void forget_stacks(struct named_process *process)
{
	hash_destroy(process->stacks, named_stack_destroy);
	process->frame_count = 0;
}

static const char *variable_at(struct naming *naming, const struct lock *lock)
{
	struct elf_symbol object;
	if (!lock->address || (lock->name && !strstr(lock->name, "+0x")) ||
	    !findable_module(naming, lock->address) ||
	    !symbols_object(naming->process->symbols, lock->address, &object))
		return NULL;
	return symbols_variable(naming->process->symbols, lock->address, LOCK_SIZE);
}

// A lock in no variable is named after the call that waited for it: "mutex in bank+0x1234".
static const char *place_of(struct naming *naming, const struct lock *lock)
{
	const char *offset = lock->name ? strrchr(lock->name, '+') : NULL;
	if (!offset || !starts_with(offset, "+0x"))
		return NULL;
	vec_each (module, &naming->process->target->modules) {
		struct frame old = {.module = module->name, .offset = strtoull(offset, NULL, 16)};
		uint64_t pc = module->bias + old.offset;
		if (findable_module(naming, pc - 1) != module ||
		    strcmp(lock->name, lock_name_at(lock, &old).text) != 0)
			continue;
		const struct frame *own;
		for (size_t count = symbols_frames(naming->process->symbols, pc, true, &own);
		     count > 1 && own->runtime; count--)
			own++;
		if (own->function)
			return arena_copy(&naming->snapshot->arena, lock_name_at(lock, own).text);
	}
	return NULL;
}

// Asking for a name is what starts a fetch.
static void await_fetches(struct naming *naming)
{
	struct named_process *process = naming->process;
	for (int round = 0; round < FETCH_ROUNDS && fetch_is_enabled(); round++) {
		const struct frame *unused;
		vec_each (actor, &naming->snapshot->actors)
			if ((*actor)->pid == process->target->pid)
				for (size_t i = 0; i < (*actor)->stack->count; i++)
					better_frames(naming, (*actor)->stack, i, &unused);
		fetch_wait(naming->begun);
		if (symbols_take_arrivals(process->symbols))
			forget_stacks(process);
	}
}

// Drops a warning about a module that now has names, or that we are about to explain afresh.
static bool is_outdated(struct naming *naming, const char *warning)
{
	if (!is_about_missing_names(warning))
		return false;
	vec_each (module, &naming->process->target->modules) {
		if (!module->build_id || !strstr(warning, module->build_id))
			continue;
		struct module_names *names =
			symbols_names_at(naming->process->symbols, module->start);
		if (names && naming->options.saved)
			names->lacked_name = true;
		return names && (naming->options.saved || module_has_names(names));
	}
	return false;
}

static void update_warnings(struct naming *naming)
{
	struct snapshot *snapshot = naming->snapshot;
	size_t kept = 0;
	vec_each (warning, &snapshot->warnings)
		if (!is_outdated(naming, *warning))
			snapshot->warnings.at[kept++] = *warning;
	snapshot->warnings.count = kept;
	if (naming->options.saved)
		symbols_explain(naming->process->symbols, snapshot);
}

static uint64_t process_key(const struct process *process)
{
	uint64_t key = (uint64_t)process->pid;
	vec_each (module, &process->modules)
		key = key_text(hash_mix(key, module->bias), module->build_id);
	return key;
}

static struct named_process *find_process(struct naming *naming, const struct process *process)
{
	uint64_t key = process_key(process);
	struct named_process *known = hash_obtain(naming->processes, key);
	if (!known->target) {
		known->target = saved_target_create(process);
		known->symbols = symbols_create(known->target, &naming->options);
	}
	known->seen = naming->snapshots;
	if (known->frame_count > MAX_REMEMBERED_FRAMES)
		forget_stacks(known);
	return known;
}

static void named_process_destroy(struct named_process *process)
{
	forget_stacks(process);
	symbols_destroy(process->symbols);
	target_destroy(process->target);
	free(process);
}

static void name_process(struct naming *naming, const struct process *process)
{
	naming->process = find_process(naming, process);
	await_fetches(naming);
	vec_each (each, &naming->snapshot->locks) {
		struct lock *lock = *each;
		if (lock->pid == process->pid)
			lock->name = variable_at(naming, lock) ?: place_of(naming, lock) ?: lock->name;
		vec_each (holder, &lock->holders) {
			const struct actor *actor = holder->actor;
			if (actor && actor->pid == process->pid && holder->frame >= 0)
				holder->frame = (int)name_stack(naming, actor->stack)
							->new_indices[holder->frame];
			if (holder->last_stack && lock->pid == process->pid)
				replace_stack(naming, &holder->last_stack);
		}
	}
	vec_each (each, &naming->snapshot->actors) {
		struct actor *actor = *each;
		if (actor->pid != process->pid)
			continue;
		if (actor->wrappers && actor->wrappers < actor->stack->count)
			actor->wrappers = (unsigned)name_stack(naming, actor->stack)
						  ->new_indices[actor->wrappers - 1] +
					  1;
		replace_stack(naming, &actor->stack);
	}
	update_warnings(naming);
}

static void remake_sentences(struct naming *naming, const struct label *old_labels)
{
	struct snapshot *snapshot = naming->snapshot;
	snapshot_mark_namesakes(snapshot);
	vec_each (lock, &snapshot->locks) {
		if (strcmp(old_labels[(*lock)->index].text, lock_label(*lock).text) == 0)
			continue;
		lock_describe_waiters(snapshot, *lock);
		naming->renamed = true;
	}
	if (naming->renamed)
		summarise_findings(snapshot);
}

static void explain_fetches(struct snapshot *snapshot)
{
	struct fetch_status status = fetch_status();
	if (status.problem)
		snapshot_warn(snapshot, "DEBUGINFOD_URLS is set, but %s", status.problem);
	else if (status.program_pending)
		snapshot_warn(snapshot,
			      "debuginfod did not finish in %g s; set LOCKWATCH_DEBUGINFOD_WAIT to "
			      "more seconds, or unset DEBUGINFOD_URLS",
			      fetch_patience_s(FETCH_PROGRAM));
}

struct naming *naming_create(struct symbol_options options)
{
	struct naming *naming = allocate(1, sizeof(*naming));
	*naming = (struct naming){.options = options, .begun = clock_now()};
	return naming;
}

void naming_destroy(struct naming *naming)
{
	if (!naming)
		return;
	hash_destroy(naming->processes, named_process_destroy);
	free(naming);
}

void naming_apply(void *context, struct snapshot *snapshot)
{
	struct naming *naming = context;
	naming->snapshot = snapshot;
	naming->snapshots++;
	naming->renamed = false;
	AUTO_FREE struct label *labels = allocate(snapshot->locks.count + 1, sizeof(*labels));
	for (size_t i = 0; i < snapshot->locks.count; i++)
		labels[i] = lock_label(snapshot->locks.at[i]);
	vec_each (process, &snapshot->processes)
		name_process(naming, process);
	hash_remove_if(naming->processes, known, known->seen != naming->snapshots,
		       named_process_destroy);
	remake_sentences(naming, labels);
	explain_fetches(snapshot);
}

void name_snapshot_later(struct snapshot *snapshot, struct symbol_options options)
{
	struct naming *naming = naming_create(options);
	naming_apply(naming, snapshot);
	naming_destroy(naming);
}
