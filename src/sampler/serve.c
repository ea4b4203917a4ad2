#include "sampler/serve.h"

#include <sys/param.h>

#include "capture/instant.h"
#include "capture/lock_poll.h"
#include "capture/perf.h"
#include "capture/procfs.h"
#include "capture/ptrace.h"
#include "resolve/history.h"
#include "resolve/recent.h"
#include "resolve/tasks.h"
#include "sampler/limits.h"

struct error *serve_instant(struct sampler *sampler, double when)
{
	VEC(struct instant_process) processes = {0};
	vec_each (entry, &sampler->resolver.processes) {
		struct resolver_process *process = *entry;
		if (process->followed)
			continue;
		process_apply_policy(sampler, process);
		recent_plan_instant(process);
		vec_push(&processes, (struct instant_process){&attachment_of(process)->sources,
							      tasks_locks_to_copy(process),
							      &process->at_instant});
	}
	struct error *error =
		instant_sample(&sampler->capture, when, processes.at, processes.count);
	vec_each (process, &processes)
		vec_free(&process->during_stops);
	vec_free(&processes);
	return error;
}

struct plan {
	stop_list stops;
	perf_requests events;
	const struct resolver_process *process; // whose locks these are
	lock_copies locks;
	bool has_real_time, has_starved; // among the running threads
};

static lock_copies locks_to_copy(struct plan *plan, const struct need *need)
{
	lock_copies locks = {0};
	if (plan->process != need->process) {
		vec_free(&plan->locks);
		plan->locks = tasks_locks_to_copy(need->process);
		plan->process = need->process;
	}
	vec_each (lock, &plan->locks)
		vec_push(&locks, *lock);
	if (need->address)
		lock_copies_plan(&locks, need->address, need->size);
	return locks;
}

static void plan_for_running(const struct sampler *sampler, struct plan *plan,
			     const struct need *need, struct live_thread *thread)
{
	struct sample sample = sample_following(thread->last, sampler->capture.now);
	sample.starved = thread->last->starved;
	sample.locks = locks_to_copy(plan, need);
	bool deeper = need->kind == NEED_DEEPER;
	bool may_stop = need->process->may_stop && sampler->options.choice != SAMPLER_PERF;
	// A thread that a real-time one keeps from the CPU gets a moment there while that is
	// stopped.
	bool yields_cpu = may_stop && plan->has_real_time && plan->has_starved;
	if (!deeper && !yields_cpu && perf_request(&plan->events, thread, &sample))
		return;
	if (may_stop) {
		stops_add(&plan->stops, thread, sample.locks);
		return;
	}
	sample_deinit(&sample);
	sample.missing = thread->process->short_of_rings || !thread->process->no_stops
				 ? MISSING_NO_EVENT
				 : thread->process->no_stops;
	if (!deeper)
		thread_deliver(thread, &sample);
}

struct error *serve_thread_needs(struct sampler *sampler)
{
	struct plan plan = {0};
	vec_each (need, &sampler->resolver.needs) {
		if (need->kind != NEED_STOP)
			continue;
		const struct sample *last = &process_task(&need->process->state, need->tid)->sample;
		plan.has_real_time |= !last->blocked && last->rt_priority;
		plan.has_starved |= last->starved;
	}
	vec_each (need, &sampler->resolver.needs) {
		struct live_process *sources = &attachment_of(need->process)->sources;
		struct live_thread *thread = threads_find(sources, need->tid);
		const struct sample *last = thread->last;
		bool deeper = need->kind == NEED_DEEPER;
		if (deeper)
			thread->stack_bytes = MIN(last->stack_bytes * STACK_GROWTH, MAX_STACK_COPY);
		if (need->kind == NEED_LATER_SAMPLE)
			*need->later = procfs_peek(thread);
		else if (need->kind != NEED_AGAIN && !last->blocked)
			plan_for_running(sampler, &plan, need, thread);
		else if (need->kind == NEED_STOP ||
			 (deeper && last->registers.has_flags && need->process->may_stop))
			stops_add(&plan.stops, thread, (lock_copies){0});
		else
			procfs_sample(thread, true, last->missing ?: sources->running);
	}
	vec_free(&plan.locks);
	perf_await(&plan.events, plan.has_real_time
					 ? fmin(RT_PATIENCE_S, sampler->capture.patience_s)
					 : sampler->capture.patience_s);
	perf_deliver(&plan.events);
	return ptrace_sample(&plan.stops, plan.has_real_time && plan.has_starved);
}

struct error *serve_hold(struct sampler *sampler, double *when, struct stopper **ret)
{
	bool everyone = sampler->capture.stop_all;
	thread_list threads = {0};
	vec_each (process, &sampler->resolver.processes) {
		const struct live_process *sources = &attachment_of(*process)->sources;
		(*process)->at_instant.count = 0;
		if (!(*process)->may_stop)
			continue;
		for (size_t i = 0; everyone && i < sources->threads.count; i++)
			vec_push(&threads, sources->threads.at[i]);
		for (size_t i = 0; !everyone && i < sampler->resolver.witnesses.count; i++) {
			struct live_thread *thread =
				threads_find(sources, sampler->resolver.witnesses.at[i]);
			if (thread)
				vec_push(&threads, thread);
		}
	}
	struct hold_plan plan = {everyone, *when};
	struct error *error = ptrace_hold(&threads, &plan, ret);
	*when = plan.when;
	vec_free(&threads);
	return error;
}

bool serve_polls(struct sampler *sampler)
{
	struct resolver *resolver = &sampler->resolver;
	double settle_s = resolver->options.settle_s ?: POLL_S;
	double seconds = fmin(fmax(settle_s / 2, fmin(POLL_S, settle_s)), LONGEST_POLL_S);
	bool stood_still = false;
	vec_each (need, &resolver->needs) {
		if (need->kind != NEED_POLL)
			continue;
		const struct live_process *sources = &attachment_of(need->process)->sources;
		struct poll *poll = need->poll;
		struct poll_threads threads = {
			threads_find(sources, poll->spinner ?: poll->sleeper),
			threads_find(sources, poll->holder), poll->spinner, poll->holder_is_free};
		struct poll_outcome outcome =
			lock_poll(sources->live, &poll->entry.copy, &threads,
				  fmax(seconds / (double)resolver->polls.count, SHORTEST_POLL_S),
				  poll_take_image, poll);
		stood_still |= poll_finish(resolver, poll, outcome);
	}
	return stood_still;
}
