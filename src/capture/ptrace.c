#include "capture/ptrace.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "capture/precedence.h"
#include "capture/procfs.h"
#include "capture/stop_safety.h"
#include "capture/syscall_restart.h"

enum { MOST_LISTINGS = 16 }; // of a process whose threads keep starting others
// How long the sleepers that we woke get to fall asleep again, which a proof needs.
static const double RETURN_S = 0.002, RETURN_PAUSE_S = 0.00005;

typedef VEC(struct stop_request) request_list;

// If such a thread has moved on, what it does now would not be a fair sample.
static bool slept_at_instant(const struct stop *stop)
{
	return stop->thread->caught_at == stop->sample.time && stop->sample.blocked;
}

// Sampling the other threads takes time, in which this one may have gone into any call.
static bool is_still_safe(void *owner)
{
	struct stop *stop = owner;
	return stop->sample.state == THREAD_STOPPED || stop_is_still_harmless(stop->thread);
}

struct stop_request stop_request_for(struct stop *stop)
{
	return (struct stop_request){stop->thread->process->live, stop->thread->tid, stop,
				     STOP_PENDING, is_still_safe};
}

void stops_add(stop_list *stops, struct live_thread *thread, lock_copies locks)
{
	if (!process_may_be_stopped(thread->process) || !stop_is_harmless(thread)) {
		vec_free(&locks);
		return;
	}
	const struct sample *last = thread->last;
	struct stop stop = {thread, sample_following(last, thread->process->capture->now)};
	struct sample *sample = &stop.sample;
	sample->locks = locks;
	sample->starved = last->starved;
	sample->too_late = last->too_late;
	if (last->blocked && !last->stopped) {
		sample->sleeps = thread_count_sleeps(thread);
		sample->continues = thread_read_counters(thread, &sample->counters) &&
				    counters_stood_still(last->counters, sample->counters);
		sample->parked_since = sample->continues ? last->parked_since : INFINITY;
	}
	if (slept_at_instant(&stop) && !sample->continues)
		sample_deinit(sample);
	else
		vec_push(stops, stop);
}

// False for a blocked thread that woke just before our stop.
static bool is_where_we_left_it(const struct stop *stop, const struct stopped_state *state)
{
	const struct sample *sample = &stop->sample;
	int sp = stop->thread->process->live->target.arch->stack_pointer;
	return sample->state == THREAD_STOPPED ||
	       (call_was_interrupted(state) &&
		state->registers.value[sp] == sample->registers.value[sp] &&
		memcmp(state->call.args, sample->call.args, sizeof(sample->call.args)) == 0);
}

static void note_registers(struct stop_request *request, const struct stopped_state *state)
{
	struct stop *stop = request->owner;
	struct sample *sample = &stop->sample;
	if (request->live->target.arch->rewind_call && state->call_result == -EINTR)
		thread_spare_if_fragile(stop->thread, &state->call, state->registers.pc);
	if (sample->blocked && !is_where_we_left_it(stop, state)) {
		if (slept_at_instant(stop)) {
			request->result = STOP_DECLINED;
			return;
		}
		sample->blocked = sample->continues = false;
		sample->state = THREAD_RUNNING;
	}
	if (stop->thread->process->hides_calls) {
		sample->blocked = call_was_asleep(state);
		sample->state = sample->blocked ? THREAD_PARKED : THREAD_RUNNING;
	}
	if (call_was_cut_short(state))
		thread_spare(stop->thread, MISSING_IN_KERNEL, SPARE_S);
	sample->stopped = true;
	sample->stop_signal = state->stop_signal;
	sample_set_stopped(sample, state);
}

void stop_copy(struct stop_request *request, const struct stopped_state *state)
{
	struct stop *stop = request->owner;
	note_registers(request, state);
	if (request->result != STOP_DONE)
		return;
	sample_copy_stack(&stop->sample, &request->live->target, stop->thread->stack_bytes);
	lock_copies_read(&stop->sample.locks, &request->live->target);
}

void stop_deliver(struct stop *stop, enum stop_result result)
{
	struct live_thread *thread = stop->thread;
	struct sample *sample = &stop->sample;
	if (result == STOP_DONE) {
		thread_deliver(thread, sample);
		return;
	}
	sample_deinit(sample);
	if (result == STOP_REFUSED)
		check_for_tracer(thread->process, thread->tid, true);
	thread->process->stop_timeouts += result == STOP_TIMED_OUT;
	if (thread->last->by_event && thread->last->time == sample->time)
		return; // the top of its stack is better than none
	if (result == STOP_DECLINED && !slept_at_instant(stop))
		procfs_sample(thread, false, thread->spared_for ?: MISSING_SPARED);
	if (result == STOP_DECLINED || sample->blocked)
		return;
	sample->starved |= result == STOP_TIMED_OUT;
	sample->call = (struct syscall_state){.number = -1};
	sample->missing = result == STOP_TIMED_OUT ? MISSING_LATE
			  : result == STOP_GONE	   ? MISSING_EXITED
						   : MISSING_REFUSED;
	thread_deliver(thread, sample);
}

static request_list requests_for(struct stop *stops, size_t count)
{
	request_list requests = {0};
	for (size_t i = 0; i < count; i++)
		vec_push(&requests, stop_request_for(&stops[i]));
	return requests;
}

// To stop, a thread needs a moment on the CPU, which it gets only while the hog is stopped.
static void let_the_starved_stop(void *context)
{
	static const double MOMENT_S = 0.0002;
	(void)context;
	clock_sleep_until(clock_now() + MOMENT_S);
}

static void stop_each(struct stopper *stopper, void *context)
{
	request_list *requests = context;
	stopper_stop(stopper, requests->at, requests->count, stop_copy, false);
}

static void stop_together(struct stopper *stopper, void *context)
{
	request_list *requests = context;
	stopper_stop_together(stopper, requests->at, requests->count, stop_copy,
			      let_the_starved_stop);
}

struct error *ptrace_sample(stop_list *stops, bool together)
{
	request_list requests = requests_for(stops->at, stops->count);
	struct error *error = requests.count
				      ? stopper_run(together ? stop_together : stop_each, &requests)
				      : NULL;
	vec_each (request, &requests)
		stop_deliver(request->owner, error ? STOP_DECLINED : request->result);
	double deadline = clock_now() + RETURN_S;
	vec_each (stop, stops) {
		const struct sample *last = stop->thread->last;
		while (last && last->blocked && last->stopped &&
		       procfs_sample_returned(stop->thread) == RETURN_PENDING &&
		       clock_now() < deadline)
			clock_sleep_until(clock_now() + RETURN_PAUSE_S);
	}
	vec_free(&requests);
	vec_free(stops);
	return error;
}

struct hold_job {
	thread_list waiting; // not yet asked to stop
	struct hold_plan *plan;
};

static void hold_some(struct stopper *stopper, stop_list *stops)
{
	request_list requests = requests_for(stops->at, stops->count);
	stopper_stop(stopper, requests.at, requests.count, note_registers, true);
	vec_each (request, &requests) {
		struct stop *stop = request->owner;
		struct sample *sample = &stop->sample;
		sample->held = request->result == STOP_DONE;
		if (sample->held) {
			sample->frames = allocate(1, sizeof(*sample->frames));
			unwind_held(stop->thread->process->unwinder, request->tid,
				    &sample->registers, sample->frames);
		}
		stop_deliver(stop, request->result);
	}
	vec_free(&requests);
	vec_free(stops);
}

static void add_new_threads(struct hold_job *job, struct live_process *process)
{
	if (threads_add_new(process))
		vec_each (thread, &process->threads)
			if ((*thread)->seen_at == 0) {
				(*thread)->seen_at = process->capture->now;
				vec_push(&job->waiting, *thread);
			}
}

// Threads that still run can start others, or wake those that we leave asleep.
static void hold_all(struct stopper *stopper, void *context)
{
	struct hold_job *job = context;
	if (job->plan->when > 0) {
		precedence_take();
		clock_sleep_until(job->plan->when);
	}
	job->plan->when = clock_now();
	VEC(struct live_process *) processes = {0};
	vec_each (thread, &job->waiting)
		if (job->plan->everyone &&
		    (!processes.count || *vec_last(&processes) != (*thread)->process))
			vec_push(&processes, (*thread)->process);
	for (int listing = 0; listing < MOST_LISTINGS && job->waiting.count; listing++) {
		stop_list stops = {0};
		size_t left = 0, before = job->waiting.count;
		vec_each (thread, &job->waiting) {
			size_t count = stops.count;
			// It may have entered a call that a stop would break.
			procfs_sample(*thread, false, (*thread)->process->running);
			stops_add(&stops, *thread, (lock_copies){0});
			if (stops.count == count)
				job->waiting.at[left++] = *thread;
		}
		job->waiting.count = left;
		hold_some(stopper, &stops);
		vec_each (process, &processes)
			add_new_threads(job, *process);
		if (left == before && job->waiting.count == left)
			break;
	}
	vec_free(&processes);
}

struct error *ptrace_hold(const thread_list *threads, struct hold_plan *plan, struct stopper **ret)
{
	struct hold_job job = {.plan = plan};
	vec_each (thread, threads) {
		(*thread)->caught_at = 0; // the instant is past
		vec_push(&job.waiting, *thread);
	}
	struct error *error = stopper_hold(hold_all, &job, ret);
	vec_free(&job.waiting);
	return error;
}
