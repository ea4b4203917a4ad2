#include "symbols/later.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "symbols/fetch.h"
#include "symbols/module_names.h"
#include "symbols/rewording.h"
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
	size_t new_indices[];	   // where each of the old frames has moved to
};

struct named_process {
	UT_hash_handle hh;
	uint64_t key; // of its pid and its modules
	bool present; // in the snapshot in hand
	struct target *target;
	struct symbols *symbols;
	struct named_stack *stacks;
	size_t frame_count; // in those
};

struct naming {
	struct symbol_options options;
	double begun;
	struct rewording rewording;
	struct named_process *processes;

	// In hand.
	struct snapshot *snapshot;
	struct named_process *process;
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
		const struct frame *better = NULL, *own = NULL;
		size_t count = better_frames(naming, old, i, &better);
		for (size_t j = 0; j < count; j++) {
			vec_push(&frames, better[j]);
			if (!own && (!better[j].runtime || j + 1 == count))
				own = &better[j];
		}
		if (!count)
			vec_push(&frames, old->frames[i]);
		if (!old->frames[i].function)
			rewording_add(&naming->rewording, frame_name(&old->frames[i]).text,
				      frame_place(own ?: &old->frames[i]).text);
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
	*stack = stack_retain(name_stack(naming, old)->named);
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
	if (!starts_with(warning, MISSING_NAMES))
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
	vec_each (module, &process->modules) {
		key = hash_mix(key, module->bias);
		for (const char *digit = module->build_id ?: ""; *digit; digit++)
			key = hash_mix(key, (unsigned char)*digit);
	}
	return key;
}

static struct named_process *find_process(struct naming *naming, const struct process *process)
{
	uint64_t key = process_key(process);
	struct named_process *known;
	HASH_FIND(hh, naming->processes, &key, sizeof(key), known);
	if (!known) {
		known = allocate(1, sizeof(*known));
		known->key = key;
		known->target = saved_target_create(process);
		known->symbols = symbols_create(known->target, &naming->options);
		HASH_ADD(hh, naming->processes, key, sizeof(key), known);
	}
	known->present = true;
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

static void forget_absent_processes(struct naming *naming)
{
	struct named_process *process, *next;
	HASH_ITER (hh, naming->processes, process, next) {
		if (process->present) {
			process->present = false;
		} else {
			HASH_DEL(naming->processes, process);
			named_process_destroy(process);
		}
	}
}

static void name_process(struct naming *naming, const struct process *process)
{
	naming->process = find_process(naming, process);
	await_fetches(naming);
	vec_each (each, &naming->snapshot->locks) {
		struct lock *lock = *each;
		if (lock->pid == process->pid)
			lock->name = variable_at(naming, lock) ?: lock->name;
		vec_each (holder, &lock->holders) {
			const struct actor *actor = holder->actor;
			if (actor && actor->pid == process->pid && holder->frame >= 0)
				holder->frame = (int)name_stack(naming, actor->stack)
							->new_indices[holder->frame];
			if (holder->last_stack && lock->pid == process->pid)
				replace_stack(naming, &holder->last_stack);
		}
	}
	vec_each (actor, &naming->snapshot->actors)
		if ((*actor)->pid == process->pid)
			replace_stack(naming, &(*actor)->stack);
	update_warnings(naming);
}

static void reword_sentences(struct naming *naming, const struct label *old_labels)
{
	struct snapshot *snapshot = naming->snapshot;
	struct rewording *rewording = &naming->rewording;
	struct arena *arena = &snapshot->arena;
	vec_each (lock, &snapshot->locks) {
		(*lock)->name = reword(rewording, arena, (*lock)->name); // "mutex in bank+0x1234"
		(*lock)->has_namesake = false;
	}
	snapshot_mark_namesakes(snapshot);
	for (size_t i = 0; i < snapshot->locks.count; i++)
		rewording_add(rewording, old_labels[i].text,
			      lock_label(snapshot->locks.at[i]).text);
	vec_each (actor, &snapshot->actors)
		(*actor)->doing = reword(rewording, arena, (*actor)->doing);
	vec_each (finding, &snapshot->findings)
		finding->summary = reword(rewording, arena, finding->summary);
	vec_each (lock, &snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			holder->reason = reword(rewording, arena, holder->reason);
}

static void explain_fetches(struct snapshot *snapshot)
{
	if (fetch_problem())
		snapshot_warn(snapshot, "DEBUGINFOD_URLS is set, but %s", fetch_problem());
	else if (fetch_is_overdue())
		snapshot_warn(snapshot,
			      "debuginfod did not finish in %g s; set LOCKWATCH_DEBUGINFOD_WAIT to "
			      "more seconds, or unset DEBUGINFOD_URLS",
			      fetch_patience_s());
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
	rewording_deinit(&naming->rewording);
	free(naming);
}

void naming_apply(void *context, struct snapshot *snapshot)
{
	struct naming *naming = context;
	naming->snapshot = snapshot;
	AUTO_FREE struct label *labels = allocate(snapshot->locks.count + 1, sizeof(*labels));
	for (size_t i = 0; i < snapshot->locks.count; i++)
		labels[i] = lock_label(snapshot->locks.at[i]);
	vec_each (process, &snapshot->processes)
		name_process(naming, process);
	forget_absent_processes(naming);
	reword_sentences(naming, labels);
	explain_fetches(snapshot);
}

void name_snapshot_later(struct snapshot *snapshot, struct symbol_options options)
{
	struct naming *naming = naming_create(options);
	naming_apply(naming, snapshot);
	naming_destroy(naming);
}
