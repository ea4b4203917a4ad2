#include "resolve/standstill.h"

#include "analysis/events.h"
#include "infer/calls.h"
#include "infer/prospects.h"
#include "locks/kernel/kernel_wait.h"
#include "runtimes/runtimes.h"

enum { MOST_SWEEPS = 16 };

// In a pool of leader and followers, the leader is in the same function.
static bool another_runs_loop(const struct builder *builder, const struct crew *crew, uint64_t loop)
{
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		struct task *task = builder_task(builder, *each);
		for (size_t i = 0; (*each)->listening && i < task->trace.frames.count; i++)
			if (function_around(&task->process->code, task_address(task, i)).start ==
			    loop)
				return true;
	}
	return false;
}

// Returns whether some thread is held up, rather than all being idle or at work.
static bool mark_expecting(const struct builder *builder, const struct crew *crew)
{
	const struct stack *idle = NULL;
	bool any = false;
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		struct actor *actor = *each;
		if (!waits_for_event(actor))
			continue;
		const struct task *task = builder_task(builder, actor);
		// A profile sees many brief waits, and need not read the code of each.
		bool brief = task->sample.at_instant && !has_lasted(actor, 0);
		if (task->guest.frames.count || task->wait.explained_by) {
			actor->blocks_loop = task->guest.in_event_loop;
		} else if (actor->stack != idle && !brief) {
			uint64_t loop = interrupted_event_loop(task);
			actor->blocks_loop = loop && !another_runs_loop(builder, crew, loop);
			idle = actor->blocks_loop ? idle : actor->stack;
		}
		actor->expects_result = actor->blocks_loop || actor->waits_for->kind->gives_result;
		any |= !brief &&
		       (actor->expects_result || actor->holds.count ||
			actor->waits_for->kind->role == ROLE_LOCK || is_main_thread(actor));
	}
	return any;
}

static bool could_be_enclosed(const struct resolver *resolver, const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (!lock || !lock->is_private || actor->state != THREAD_PARKED || actor->timed ||
	    actor->spinning)
		return false;
	// A core does not say which signals were caught.
	if (resolver->single_moment && lock->kind->ended_by == ENDED_BY_ANYTHING)
		return false;
	return waits_for_event(actor) || lock->state == LOCK_HELD;
}

static bool has_free_holder(const struct lock *lock, bool any_bystander)
{
	if (lock->kind->ended_by != ENDED_BY_HOLDERS && lock->kind != &kind_pi_futex)
		return false;
	vec_each (holder, &lock->holders)
		if (!holder->actor || !holder->actor->enclosed)
			return true;
	return any_bystander && (lock->more_holders || !lock->holders.count);
}

// Whoever waits for a thread that can act may come to act too.
static bool enclose(const struct resolver *resolver, const struct crew *crew)
{
	bool any_bystander = false, changed = true;
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		(*each)->enclosed = could_be_enclosed(resolver, *each);
		any_bystander |= !(*each)->enclosed && (*each)->state != THREAD_EXITED;
	}
	for (int sweep = 0; changed && sweep < MOST_SWEEPS; sweep++) {
		changed = false;
		for (struct actor **each = crew->begin; each < crew->end; each++) {
			if (!(*each)->enclosed ||
			    !has_free_holder((*each)->waits_for, any_bystander))
				continue;
			(*each)->enclosed = false;
			changed = any_bystander = true;
		}
	}
	return !changed;
}

static bool bystanders_are_silent(const struct builder *builder, const struct crew *crew)
{
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		const struct actor *actor = *each;
		if (actor->enclosed || actor->state == THREAD_EXITED)
			continue;
		const struct task *task = builder_task(builder, actor);
		if (builder->resolver->single_moment || actor->state == THREAD_STOPPED ||
		    task->sample.earlier || task->guest.frames.count || may_signal(task))
			return false;
		// A semaphore that it has taken is one that its code would post; a lock is not.
		vec_each (lock, &actor->holds)
			if ((*lock)->kind->role == ROLE_LOCK && (*lock)->waiters.count)
				return false;
	}
	return true;
}

// Whether it has no threads but those that we know, and no signal is likely to wake one.
static bool is_sealed(const struct builder *builder, const struct crew *crew)
{
	struct process_state *state = builder_task(builder, *crew->begin)->process;
	struct proc_stat stat, parent;
	if (!state->host)
		return builder->resolver->nobody_woken;
	if (!host_stat(state->host, state->target->pid, &stat) ||
	    (size_t)stat.threads != state->tasks.count ||
	    may_be_woken_by_signal(state, runtimes_fatal_signals(state)))
		return false;
	crew->process->lost_threads = stat.forked && stat.threads == 1 &&
				      host_stat(state->host, stat.parent, &parent) &&
				      parent.threads > 1;
	return true;
}

static bool has_waiting_lock(const struct crew *crew)
{
	for (struct actor **each = crew->begin; each < crew->end; each++)
		if ((*each)->waits_for && (*each)->waits_for->kind->role == ROLE_LOCK)
			return true;
	return false;
}

static bool runs_task(const struct task *task)
{
	return task->guest.frames.count ? task->guest.in_task : is_inside_task(task);
}

void find_standstills(struct builder *builder)
{
	struct resolver *resolver = builder->resolver;
	double least_s = fmax(resolver->options.settle_s, LEAST_EVENT_WAIT_S);
	for (struct crew crew = {0}; crew_next(builder->snapshot, &crew);) {
		// Any of a process's coroutines might wake its threads.
		if (!(*crew.begin)->thread ||
		    scheduler_of(builder_task(builder, *crew.begin)->process))
			continue;
		crew.process->at_standstill =
			mark_expecting(builder, &crew) &&
			(!resolver->single_moment || has_waiting_lock(&crew)) &&
			enclose(resolver, &crew) && bystanders_are_silent(builder, &crew) &&
			is_sealed(builder, &crew);
		for (struct actor **each = crew.begin; each < crew.end; each++) {
			struct actor *actor = *each;
			actor->enclosed &= crew.process->at_standstill;
			actor->expects_result |= actor->enclosed && waits_for_event(actor) &&
						 runs_task(builder_task(builder, actor));
			if ((actor->enclosed || actor->expects_result) &&
			    actor_wait_s(actor) < least_s)
				resolver_wait_for_age(resolver, least_s - actor_wait_s(actor));
		}
	}
}
