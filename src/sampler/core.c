#include "sampler/core.h"

#include "base/clock.h"
#include "capture/core.h"
#include "locks/family.h"
#include "model/verdict.h"
#include "resolve/requested.h"
#include "resolve/resolver.h"

typedef VEC(struct sample) sample_list;

static pid_t recorded_tid(struct process_state *process, const struct sample *sample,
			  uint64_t offset)
{
	struct target *target = process->target;
	uint64_t block = task_pthread(&(struct task){.sample = *sample, .process = process}), self;
	uint32_t value;
	if (!target_read_pointer(target, block, &self) ||
	    (self != block && !target->arch->thread_record_precedes) ||
	    !target_read_u32(target, block + offset, &value))
		return 0;
	return value <= LARGEST_TID ? (pid_t)value : 0;
}

// gcore, run outside a container, lists threads by other ids than those in their locks.
static void translate_ids(struct process_state *process, sample_list *samples)
{
	struct target *target = process->target;
	uint64_t offset = 0;
	for (size_t i = 0; i < ARRAY_SIZE(target->arch->tid_offsets); i++) {
		size_t plausible = 0;
		vec_each (sample, samples) {
			pid_t tid = recorded_tid(process, sample, target->arch->tid_offsets[i]);
			if (tid == sample->tid)
				return;
			plausible += tid != 0;
		}
		if (!offset && 2 * plausible > samples->count)
			offset = target->arch->tid_offsets[i];
	}
	target->foreign_ids = offset != 0;
	for (size_t i = 0; offset && i < samples->count; i++) {
		samples->at[i].inner_tid = recorded_tid(process, &samples->at[i], offset);
		target->lacks_threads |= !samples->at[i].inner_tid;
	}
}

static void deliver_samples(struct resolver_process *process, struct core_target *core)
{
	enum { FRAME_BYTES = 16, SPARE_FRAMES = 1 << 16 };
	sample_list samples = {0};
	vec_each (thread, &core->file.threads)
		vec_push(&samples, core_sample(core, thread, process->resolver->now));
	translate_ids(&process->state, &samples);
	// Each frame takes room in the core, unless its notes give many threads the same stack.
	uint64_t frames = 0, most = core->file.size / FRAME_BYTES + SPARE_FRAMES;
	struct sample_sink sink = resolver_sink(process);
	vec_each (sample, &samples) {
		sample->missing = frames < most ? STACK_NOT_MISSING : MISSING_FROM_CORE;
		sink.take(sink.context, sample);
		frames += process_task(&process->state, sample->tid)->trace.frames.count;
	}
	vec_free(&samples);
}

// A waker changes the word before it wakes, so an unchanged word shows that none has come.
static void judge_rest(struct resolver_process *process, const struct core_target *core)
{
	struct resolver *resolver = process->resolver;
	resolver->at_rest = !core->warnings.count;
	resolver->nobody_woken = !core->target.lacks_threads;
	vec_each (task, &process->state.tasks) {
		const struct sample *sample = &(*task)->sample;
		struct futex_call futex = futex_call_of(&sample->call);
		uint32_t word;
		resolver->at_rest &= sample->blocked;
		resolver->nobody_woken &=
			sample->blocked && futex.waiting &&
			target_read_u32(process->state.target, futex.address, &word) &&
			word == futex.expected;
	}
}

// Threads stop one by one for a dump, so a waiter may have left the kernel's queue just before an
// unlock that would have woken it. That looks exactly like a lost wake-up.
static void warn_of_free_locks(struct snapshot *snapshot)
{
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		bool asleep = false;
		vec_each (waiter, &lock->waiters)
			asleep |= waiter->actor->state == THREAD_PARKED && !waiter->actor->timed &&
				  !waiter->actor->spinning;
		if (asleep && lock->kind->role == ROLE_LOCK && lock->state == LOCK_FREE)
			snapshot_warn(snapshot,
				      "%s is free, yet a thread sleeps on it: a lost wake-up, "
				      "unless it was released as the core was taken; a second "
				      "core or 'lockwatch dump -p' would tell",
				      lock_label(lock).text);
	}
}

struct snapshot *core_resolve(struct resolver_process *process)
{
	struct resolver *resolver = process->resolver;
	struct core_target *core = (struct core_target *)process->state.target;
	resolver->single_moment = true;
	resolver->options.settle_s = 0;
	resolver_begin_pass(resolver, clock_now());
	resolver->last_round = true;
	deliver_samples(process, core);
	judge_rest(process, core);

	struct snapshot *snapshot = resolve(resolver); // every sample is held, so none comes later
	snapshot->time = core->file.written_at;
	snapshot->watched_s = NAN;
	vec_each (warning, &core->warnings)
		snapshot_warn(snapshot, "%s", *warning);
	const struct core_file *file = &core->file;
	if (file->full_size > file->size)
		snapshot_add_unseen(
			snapshot,
			(struct unseen){UNSEEN_SOURCE, "the core is truncated",
					"check 'ulimit -c' and the free space, and take it again",
					0});
	if (!file->lists_every_thread || !file->mapped.count)
		snapshot_add_unseen(
			snapshot, (struct unseen){UNSEEN_SOURCE,
						  "the core does not list all its threads or files",
						  "take it again, or try gdb", 0});
	warn_of_free_locks(snapshot);
	return snapshot;
}

struct error *sample_core(const struct core_paths *paths, const struct sampler_options *options,
			  struct snapshot **ret)
{
	struct core_target *core;
	struct error *error = core_target_open(paths, &core);
	if (error)
		return error;
	struct symbol_options symbols = options->symbols;
	symbols.saved = true;
	struct resolver resolver = {.options = options->resolving};
	AUTO_FREE struct resolver_process *process = allocate(1, sizeof(*process));
	resolver_process_init(process, &resolver, &core->target, NULL, &symbols);
	vec_push(&resolver.processes, process);
	error = requested_check(&resolver);
	if (!error)
		*ret = core_resolve(process);
	resolver_process_deinit(process);
	resolver_deinit(&resolver);
	return error;
}
