#include "symbols/later.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "symbols/fetch.h"
#include "symbols/module_names.h"
#include "symbols/rewording.h"
#include "symbols/saved_target.h"

// A snapshot has no sizes. Known lock types need none, and the rest are mostly one futex word.
enum { LOCK_SIZE = 4 };
// A debug file may lead to a dwz file.
enum { FETCH_ROUNDS = 2 };

struct naming {
	struct snapshot *snapshot;
	const struct symbol_options *options;
	double deadline;
	struct rewording rewording;
	size_t **new_indices; // for each thread, where each of its frames has moved to

	// The process in hand.
	struct target *target;
	struct symbols *symbols;
};

static const struct module *findable_module(const struct naming *naming, uint64_t address)
{
	const struct module *module = target_module(naming->target, address);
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
	size_t count = symbols_frames(naming->symbols, old->pc, is_return_address, ret);
	const struct frame *real = &(*ret)[count - 1];
	return real->function && (!old->function || real->file) ? count : 0;
}

// new_indices may be NULL.
static void name_stack(struct naming *naming, struct stack **stack, size_t *new_indices)
{
	struct stack *old = *stack;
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
		if (new_indices)
			new_indices[i] = frames.count - 1;
	}
	*stack = stack_create(frames.at, frames.count, old->cut);
	stack_release(old);
	vec_free(&frames);
}

static const char *variable_at(struct naming *naming, const struct lock *lock)
{
	struct elf_symbol object;
	if (!lock->address || (lock->name && !strstr(lock->name, "+0x")) ||
	    !findable_module(naming, lock->address) ||
	    !symbols_object(naming->symbols, lock->address, &object))
		return NULL;
	return symbols_variable(naming->symbols, lock->address, LOCK_SIZE);
}

// Asking for a name is what starts a fetch.
static void await_fetches(struct naming *naming)
{
	for (int round = 0; round < FETCH_ROUNDS && fetch_is_enabled(); round++) {
		const struct frame *unused;
		vec_each (thread, &naming->snapshot->threads)
			if ((*thread)->pid == naming->target->pid)
				for (size_t i = 0; i < (*thread)->stack->count; i++)
					better_frames(naming, (*thread)->stack, i, &unused);
		fetch_wait(naming->deadline);
		symbols_take_arrivals(naming->symbols);
	}
}

// Drops a warning about a module that now has names, or that we are about to explain afresh.
static bool is_outdated(struct naming *naming, const char *warning)
{
	if (!starts_with(warning, MISSING_NAMES))
		return false;
	vec_each (module, &naming->target->modules) {
		if (!module->build_id || !strstr(warning, module->build_id))
			continue;
		struct module_names *names = symbols_names_at(naming->symbols, module->start);
		if (names && naming->options->saved)
			names->lacked_name = true;
		return names && (naming->options->saved || module_has_names(names));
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
	if (naming->options->saved)
		symbols_explain(naming->symbols, snapshot);
}

static void name_process(struct naming *naming, const struct process *process)
{
	naming->target = saved_target_create(process);
	naming->symbols = symbols_create(naming->target, naming->options);
	await_fetches(naming);
	vec_each (each, &naming->snapshot->threads) {
		struct thread *thread = *each;
		if (thread->pid != process->pid)
			continue;
		size_t **indices = &naming->new_indices[thread->index];
		*indices = reallocate(*indices, thread->stack->count + 1, sizeof(size_t));
		name_stack(naming, &thread->stack, *indices);
	}
	vec_each (lock, &naming->snapshot->locks) {
		if ((*lock)->pid != process->pid)
			continue;
		(*lock)->name = variable_at(naming, *lock) ?: (*lock)->name;
		vec_each (holder, &(*lock)->holders)
			if (holder->last_stack)
				name_stack(naming, &holder->last_stack, NULL);
	}
	update_warnings(naming);
	symbols_destroy(naming->symbols);
	target_destroy(naming->target);
}

static void follow_frames(const struct naming *naming, struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		const size_t *indices =
			holder->thread ? naming->new_indices[holder->thread->index] : NULL;
		if (indices && holder->frame >= 0)
			holder->frame = (int)indices[holder->frame];
	}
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
	vec_each (thread, &snapshot->threads)
		(*thread)->doing = reword(rewording, arena, (*thread)->doing);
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
	else if (fetch_is_busy())
		snapshot_warn(snapshot,
			      "debuginfod did not finish in %g s; set LOCKWATCH_DEBUGINFOD_WAIT to "
			      "more seconds, or unset DEBUGINFOD_URLS",
			      fetch_patience_s());
}

void name_snapshot_later(struct snapshot *snapshot, const struct symbol_options *options)
{
	struct naming naming = {
		.snapshot = snapshot,
		.options = options,
		.deadline = clock_now() + fetch_patience_s(),
		.new_indices = allocate(snapshot->threads.count + 1, sizeof(size_t *)),
	};
	AUTO_FREE struct label *labels = allocate(snapshot->locks.count + 1, sizeof(*labels));
	for (size_t i = 0; i < snapshot->locks.count; i++)
		labels[i] = lock_label(snapshot->locks.at[i]);
	vec_each (process, &snapshot->processes)
		name_process(&naming, process);
	vec_each (lock, &snapshot->locks)
		follow_frames(&naming, *lock);
	reword_sentences(&naming, labels);
	explain_fetches(snapshot);

	for (size_t i = 0; i < snapshot->threads.count; i++)
		free(naming.new_indices[i]);
	free(naming.new_indices);
	rewording_deinit(&naming.rewording);
}
