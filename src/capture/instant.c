#include "capture/instant.h"

#include "base/clock.h"
#include "capture/perf.h"
#include "capture/precedence.h"
#include "capture/procfs.h"
#include "capture/ptrace.h"
#include "capture/stop_safety.h"

enum { MOST_AT_ONCE = 48 };
static const double LIVELY_S = 1;
static const double LONGEST_EXTRA_HOLD_S = 0.0001;

struct lively {
	struct stop stop; // its sample, stopped or not
	enum stop_result result;
	bool only_went_back; // to sleep, after a wake-up that came before the instant
	bool by_event;	     // so its sample is among the instant's events
	bool lost;	     // it woke before it was copied, or is gone
};

struct instant {
	struct capture *capture;
	double when;
	const struct instant_process *processes;
	size_t process_count, count;
	struct lively threads[MOST_AT_ONCE];
	perf_requests events;
	size_t copied; // how far the copying of the sleepers on no futex has got
};

static void read_state(struct lively *lively, double now)
{
	struct live_thread *thread = lively->stop.thread;
	const struct sample *last = thread->last;
	struct sample *sample = &lively->stop.sample;
	struct counters counters;
	lively->lost = !thread_read_counters(thread, &counters);
	if (lively->lost)
		return;
	lock_copies locks = sample->locks;
	if (last->blocked && !last->too_late && counters_stood_still(last->counters, counters)) {
		*sample = sample_following(last, now);
	} else {
		*sample = thread_begin_sample(thread);
		sample->blocked = thread_read_call(thread, &sample->call, &sample->registers);
	}
	sample->counters = counters;
	sample->locks = locks;
	sample->at_instant = true;
}

static void copy_sleeper(struct lively *lively)
{
	struct live_thread *thread = lively->stop.thread;
	struct sample *sample = &lively->stop.sample;
	if (lively->lost || !sample->blocked)
		return;
	if (!sample->continues)
		sample_copy_stack(sample, &thread->process->live->target, thread->stack_bytes);
	struct counters now;
	if (thread_read_counters(thread, &now) && counters_stood_still(sample->counters, now))
		sample->until = moment_next();
	else
		lively->lost = !sample->continues;
}

static bool is_on_futex(const struct lively *lively)
{
	enum syscall_id call = lively->stop.sample.call.id;
	return call == CALL_FUTEX || call == CALL_RESTART;
}

static void copy_other_sleepers(struct instant *instant, double deadline)
{
	for (; instant->copied < instant->count && clock_now() < deadline; instant->copied++)
		if (!is_on_futex(&instant->threads[instant->copied]))
			copy_sleeper(&instant->threads[instant->copied]);
}

// A sleeper that wakes before it is copied is read again, which is a second chance to be seen
// waiting. So this comes before the wait for the stops, which can be long. Futex waiters are first:
// the running threads would wake them as soon as they go on.
static void copy_sleepers(void *context)
{
	struct instant *instant = context;
	for (size_t i = 0; i < instant->count; i++)
		if (is_on_futex(&instant->threads[i]))
			copy_sleeper(&instant->threads[i]);
	copy_other_sleepers(instant, clock_now() + LONGEST_EXTRA_HOLD_S);
}

// A thread that was running at the instant may fall asleep before its stop. One that had no CPU
// then, and has hardly used one since, was a woken waiter that lost the lock again.
static void copy_stopped(struct stop_request *request, const struct stopped_state *state)
{
	static const uint64_t WAY_BACK_NS = 50000;
	struct lively *lively = request->owner;
	struct counters before = lively->stop.sample.counters, now;
	lively->only_went_back =
		call_was_interrupted(state) && thread_read_counters(lively->stop.thread, &now) &&
		now.slices - before.slices >= 2 && now.run_ns - before.run_ns < WAY_BACK_NS;
	stop_copy(request, state);
}

// stopper is NULL if no thread will be stopped.
static void catch_at_instant(struct stopper *stopper, void *context)
{
	struct instant *instant = context;
	bool precedes = precedence_take();
	clock_sleep_until(instant->when);
	instant->capture->now = clock_now();
	struct stop_request requests[MOST_AT_ONCE];
	size_t count = 0;
	for (struct lively *it = instant->threads; it < instant->threads + instant->count; it++) {
		read_state(it, instant->capture->now);
		if (it->lost || it->stop.sample.blocked)
			continue;
		it->by_event = perf_request(&instant->events, it->stop.thread, &it->stop.sample);
		if (!it->by_event && stopper && process_may_be_stopped(it->stop.thread->process))
			requests[count++] = stop_request_for(&it->stop);
	}
	for (size_t i = 0; i < instant->process_count; i++)
		lock_copies_read(instant->processes[i].at_instant,
				 &instant->processes[i].process->live->target);
	if (stopper)
		stopper_stop_together(stopper, requests, count, copy_stopped, copy_sleepers);
	else
		copy_sleepers(instant);
	for (size_t i = 0; i < count; i++)
		((struct lively *)requests[i].owner)->result = requests[i].result;
	copy_other_sleepers(instant, INFINITY);
	perf_await(&instant->events, instant->capture->patience_s);
	if (precedes && !stopper)
		precedence_give_up();
}

static void deliver(struct lively *lively, double now)
{
	struct live_thread *thread = lively->stop.thread;
	struct sample *sample = &lively->stop.sample;
	if (lively->lost) {
		thread->woke_at = sample->blocked && !is_on_futex(lively) ? now : 0;
		sample_deinit(sample);
		return;
	}
	thread->caught_at = now;
	if (lively->by_event)
		return;
	if (lively->result != STOP_DONE)
		vec_free(&sample->locks);
	if (sample->blocked && !sample->continues) {
		procfs_deliver_blocked(thread, sample);
		return;
	}
	if (!sample->blocked)
		procfs_describe_running(thread, sample);
	sample->too_late = sample->restarting && !lively->only_went_back;
	if (lively->result == STOP_DONE || lively->result == STOP_TIMED_OUT) {
		stop_deliver(&lively->stop, lively->result);
		return;
	}
	if (!sample->blocked)
		sample->missing = thread->process->running;
	thread_deliver(thread, sample);
}

static void choose_threads(struct instant *instant, const struct instant_process *from)
{
	vec_each (entry, &from->process->threads) {
		struct live_thread *thread = *entry;
		const struct sample *last = thread->last;
		if (instant->count == MOST_AT_ONCE || thread->moved_at == 0 ||
		    instant->when - thread->moved_at > LIVELY_S || !last ||
		    (last->blocked && last->stopped) || last->state == THREAD_EXITED ||
		    thread->kernel_worker || from->process->hides_calls)
			continue;
		struct stop *stop = &instant->threads[instant->count++].stop;
		stop->thread = thread;
		vec_each (lock, &from->during_stops)
			vec_push(&stop->sample.locks, *lock);
	}
}

struct error *instant_sample(struct capture *capture, double when,
			     const struct instant_process *processes, size_t count)
{
	AUTO_FREE struct instant *instant = allocate(1, sizeof(*instant));
	instant->capture = capture;
	instant->when = when;
	instant->processes = processes;
	instant->process_count = count;
	bool stops = false;
	for (size_t i = 0; i < count; i++) {
		struct live_process *process = processes[i].process;
		choose_threads(instant, &processes[i]);
		stops |= process_may_be_stopped(process) && !perf_is_available(process);
	}
	struct error *error = NULL;
	if (instant->count && stops)
		error = stopper_run(catch_at_instant, instant);
	else if (instant->count)
		catch_at_instant(NULL, instant);
	if (!instant->count || error) {
		for (size_t i = 0; i < count; i++)
			processes[i].at_instant->count = 0;
		clock_sleep_until(when);
		capture->now = clock_now();
	}
	for (struct lively *it = instant->threads; it < instant->threads + instant->count; it++) {
		it->lost |= error != NULL;
		deliver(it, capture->now);
	}
	perf_deliver(&instant->events);
	return error;
}
