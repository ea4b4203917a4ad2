// Catches the busy threads and their locks at one instant, before anything slow is done.
//
// An ordinary look reads a thread, and stops it some time later if it ran. That gives the thread
// two chances to be seen waiting. Meanwhile we keep a holder off its CPU, so waiters pile up, and
// by the time we read the lock it has changed hands. Here the tracer is started in advance and
// itself sleeps until the instant; each thread is judged once; and all else is left for later.
#include "base/clock.h"
#include "sampler/capture.h"
#include "sampler/pace.h"
#include "sampler/recent.h"

// Threads beyond these, and those that have lately kept still, are read in the ordinary way.
enum { MOST_AT_ONCE = 48 };
static const double LIVELY_S = 1;
static const double LONGEST_EXTRA_HOLD_S = 0.0001;

struct instant_look {
	struct sampler *sampler;
	double when;
	size_t count;
	struct task *tasks[MOST_AT_ONCE];
	bool on_futex[MOST_AT_ONCE];
	size_t copied; // how far the copying of the other sleepers has got
};

static void copy_other_sleepers(struct instant_look *look, double deadline)
{
	for (; look->copied < look->count && clock_now() < deadline; look->copied++)
		if (!look->on_futex[look->copied])
			task_confirm_glance(look->sampler, look->tasks[look->copied]);
}

// A sleeper that wakes before it is copied is read again, which is a second chance to be seen
// waiting. So this comes before the wait for the stops, which can be long. Futex waiters are first:
// the running threads would wake them as soon as they go on.
static void copy_sleepers(void *context)
{
	struct instant_look *look = context;
	for (size_t i = 0; i < look->count; i++) {
		look->on_futex[i] = look->tasks[i]->sample.call.id == CALL_FUTEX;
		if (look->on_futex[i])
			task_confirm_glance(look->sampler, look->tasks[i]);
	}
	copy_other_sleepers(look, clock_now() + LONGEST_EXTRA_HOLD_S);
}

static void stop_runners(struct stopper *stopper, struct instant_look *look)
{
	struct stop_request requests[MOST_AT_ONCE];
	size_t count = 0;
	for (size_t i = 0; i < look->count; i++) {
		struct task *task = look->tasks[i];
		if (task->instant == INSTANT_RUNNING &&
		    observed_may_stop(look->sampler, observed_of(task)))
			requests[count++] = task_stop_request(task);
	}
	stopper_stop_together(stopper, requests, count, copy_stopped, copy_sleepers);
	for (size_t i = 0; i < count; i++) {
		struct task *task = requests[i].owner;
		if (requests[i].result == STOP_DONE)
			task->instant = INSTANT_STOPPED;
		else if (requests[i].result == STOP_TIMED_OUT)
			task->instant = INSTANT_LATE;
	}
}

static void catch_at_instant(struct stopper *stopper, void *context)
{
	struct instant_look *look = context;
	pace_take_precedence();
	clock_sleep_until(look->when);
	look->when = clock_now();
	for (size_t i = 0; i < look->count; i++)
		task_glance(look->sampler, look->tasks[i]);
	vec_each (process, &look->sampler->processes)
		recent_read(*process);
	stop_runners(stopper, look);
	copy_other_sleepers(look, INFINITY);
}

static void choose_threads(struct instant_look *look, struct observed *process)
{
	struct glimpses plan;
	plan_glimpses(process, &plan);
	vec_each (entry, &process->state.tasks) {
		struct task *task = *entry;
		if (look->count == MOST_AT_ONCE || task->stopped_by_us ||
		    task->sample.state == THREAD_EXITED || task->moved_at == 0 ||
		    look->when - task->moved_at > LIVELY_S)
			continue;
		task_expect_glimpses(task, &plan);
		look->tasks[look->count++] = task;
	}
}

struct error *capture_instant(struct sampler *sampler, double *when)
{
	struct instant_look look = {.sampler = sampler, .when = *when};
	vec_each (process, &sampler->processes)
		if (!(*process)->followed && sampler->options.stop != STOP_ALL)
			choose_threads(&look, *process);
	if (!look.count) {
		clock_sleep_until(*when);
		*when = clock_now();
		return NULL;
	}
	struct error *error = stopper_run(catch_at_instant, &look);
	*when = look.when;
	return error;
}

void capture_drop_later_waits(struct observed *process)
{
	vec_each (entry, &process->state.tasks) {
		struct task *task = *entry;
		if (!task->left_other_call || task->sample.call.id != CALL_FUTEX ||
		    !task->wait.family || task->wait.kind->role != ROLE_LOCK || task->wait.polling)
			continue;
		task->wait = (struct wait){0};
		task->sample.state = THREAD_RUNNING;
		task->sample.blocked = false; // so that the next look reads it afresh
	}
}

void capture_forget_instant(struct sampler *sampler)
{
	vec_each (process, &sampler->processes) {
		vec_each (task, &(*process)->state.tasks) {
			(*task)->instant = INSTANT_NONE;
			(*task)->left_other_call = false;
		}
		recent_forget_images(*process);
	}
}
