#include "resolve/resolver.h"

#include "analysis/findings.h"
#include "analysis/unseen.h"
#include "base/clock.h"
#include "process/stacks.h"
#include "resolve/carry.h"
#include "resolve/chains.h"
#include "resolve/coroutines.h"
#include "resolve/halts.h"
#include "resolve/history.h"
#include "resolve/inference.h"
#include "resolve/lock_names.h"
#include "resolve/locks.h"
#include "resolve/proof.h"
#include "resolve/recent.h"
#include "resolve/requested.h"
#include "resolve/standstill.h"
#include "resolve/tasks.h"
#include "resolve/threads.h"
#include "runtimes/unread.h"

static void discard_builder(struct resolver *resolver)
{
	builder_destroy(resolver->builder);
	resolver->builder = NULL;
}

static void discard_polls(struct resolver *resolver)
{
	vec_each (poll, &resolver->polls)
		free(*poll);
	vec_free(&resolver->polls);
}

void resolver_deinit(struct resolver *resolver)
{
	discard_builder(resolver);
	discard_polls(resolver);
	carry_forget(resolver);
	history_forget(resolver);
	lock_names_forget(resolver);
	vec_each (miss, &resolver->lock_misses)
		error_destroy(*miss);
	vec_free(&resolver->lock_misses);
	vec_free(&resolver->processes);
	vec_free(&resolver->needs);
	vec_free(&resolver->witnesses);
	vec_free(&resolver->unswept);
	vec_free(&resolver->sharers);
}

void resolver_process_init(struct resolver_process *process, struct resolver *resolver,
			   struct target *target, struct host *host,
			   const struct symbol_options *symbols)
{
	process->resolver = resolver;
	process_init(&process->state, target, symbols);
	process->state.host = host;
}

void resolver_process_deinit(struct resolver_process *process)
{
	requested_destroy(process->requested);
	vec_free(&process->recent);
	vec_free(&process->at_instant);
	vec_free(&process->with_lock_copies);
	process_deinit(&process->state);
}

struct sample_sink resolver_sink(struct resolver_process *process)
{
	return (struct sample_sink){tasks_take_sample, process};
}

// Debug files may have been fetched meanwhile.
static void rename_stacks(struct process_state *process)
{
	if (!symbols_take_arrivals(process->symbols))
		return;
	vec_each (task, &process->tasks) {
		if (!(*task)->trace.frames.count)
			continue;
		stack_release((*task)->stack);
		(*task)->stack = guest_join(&(*task)->guest,
					    stack_cache_name(process->stacks, &(*task)->trace));
	}
}

void resolver_begin_pass(struct resolver *resolver, double now)
{
	discard_builder(resolver);
	resolver->now = resolver->round_began = now;
	resolver->held_at = 0;
	resolver->first_pass = resolver->first_pass ?: now;
	resolver->inference = (struct inference_cost){0};
	resolver->has_new_samples = true;
	resolver->last_round = resolver->hang_before_hold = false;
	vec_each (process, &resolver->processes) {
		(*process)->state.code.sleeper_steps = 0;
		rename_stacks(&(*process)->state);
	}
}

void resolver_end_hold(struct resolver *resolver, double now)
{
	double held_s = now - resolver->held_at;
	history_postpone(resolver, held_s);
	if (resolver->too_young > 0) // which allows for the hold until this round began
		resolver->too_young += now - resolver->round_began;
	vec_each (process, &resolver->processes)
		vec_each (task, &(*process)->state.tasks)
			(*task)->age.held_s += held_s;
}

static struct builder *build(struct resolver *resolver)
{
	struct builder *builder = builder_create(resolver);
	builder->snapshot->time = clock_wall();
	builder->snapshot->watched_s = resolver->now - resolver->first_pass;
	resolver->unswept.count = resolver->witnesses.count = resolver->sharers.count = 0;
	resolver->unproven = false;
	resolver->too_young = 0;
	discard_polls(resolver);
	vec_each (process, &resolver->processes) {
		add_process(builder, *process);
		describe_halts(builder, *process);
	}
	add_requested_locks(builder);
	add_recent_locks(builder);

	builder->first_reading = moment_next();
	read_locks(builder);
	vec_each (entry, &builder->entries)
		infer_holders(builder, *entry);
	vec_each (process, &resolver->processes)
		infer_coroutine_holders(builder, *process);
	builder->last_reading = moment_next();
	if (resolver->needs.count) {
		builder_destroy(builder);
		return NULL;
	}
	history_apply(builder);
	vec_each (entry, &builder->entries)
		settle_doubt(builder, *entry);
	find_standstills(builder);
	vec_each (process, &resolver->processes)
		find_coroutine_standstill(builder, *process);
	return builder;
}

static bool analyse(const struct builder *builder)
{
	snapshot_drop_findings(builder->snapshot);
	if (builder->resolver->nobody_woken) {
		find_hangs_at_rest(builder->snapshot);
		return false;
	}
	return find_hangs(builder->snapshot, builder->resolver->options.settle_s);
}

static void conclude(struct builder *builder)
{
	vec_each (entry, &builder->entries)
		withdraw_unproven(builder, *entry);
	name_locks(builder);
	vec_each (entry, &builder->entries)
		describe_waiters(builder, *entry);
	snapshot_arrange(builder->snapshot);
	bool unproven = analyse(builder);
	if (snapshot_has_hang(builder->snapshot) && infer_releasers(builder))
		unproven = analyse(builder);
	struct resolver *resolver = builder->resolver;
	resolver->unproven |= unproven;
	double young_s = find_unseen(builder->snapshot, resolver->options.settle_s);
	if (young_s > 0)
		resolver_wait_for_age(resolver, young_s);
	vec_each (process, &resolver->processes)
		add_unread_runtimes(&(*process)->state, builder->snapshot);
}

struct snapshot *resolve(struct resolver *resolver)
{
	resolver->needs.count = 0;
	if (resolver->has_new_samples) {
		resolver->has_new_samples = false;
		discard_builder(resolver);
		vec_each (process, &resolver->processes)
			tasks_examine(*process);
	}
	if (!resolver->needs.count && !resolver->builder) {
		struct snapshot *carried = carry_over(resolver);
		if (carried)
			return carried;
		resolver->builder = build(resolver);
	}
	if (!resolver->needs.count)
		prove_waits(resolver->builder);
	if (resolver->needs.count)
		return NULL;
	conclude(resolver->builder);
	struct snapshot *snapshot =
		resolver->needs.count ? NULL : snapshot_retain(resolver->builder->snapshot);
	if (snapshot) {
		vec_each (process, &resolver->processes)
			symbols_explain((*process)->state.symbols, snapshot);
		carry_keep(resolver->builder);
	}
	discard_builder(resolver);
	if (!snapshot)
		return NULL;
	vec_each (poll, &resolver->polls)
		vec_push(&resolver->needs, (struct need){.kind = NEED_POLL,
							 .process = (*poll)->entry.process,
							 .poll = *poll});
	if (!resolver->single_moment && !resolver->last_round)
		chains_ask_for_holders(resolver, snapshot);
	return snapshot;
}
