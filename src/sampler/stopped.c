// Reading threads that have to be stopped.
#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "capture/syscall_restart.h"
#include "locks/families.h"
#include "sampler/activity.h"
#include "sampler/capture.h"

enum { STOP_ROUNDS = 4, FREEZE_ROUNDS = 16 };

typedef VEC(struct stop_request) request_list;

static bool descriptor_is(const struct task *task, uint64_t fd, const char *kind)
{
	char path[48], link[16] = "";
	snprintf(path, sizeof(path), "%d/fd/%d", task->sample.tid, (int)fd);
	size_t length = strlen(kind);
	return readlinkat(observed_of(task)->live->task_fd, path, link, sizeof(link) - 1) > 0 &&
	       strncmp(link, kind, length) == 0 && link[length] == ':';
}

static bool call_survives_stop(const struct task *task, const struct syscall_state *call)
{
	return syscall_traits(call->id)->stop == STOP_HARMLESS ||
	       (call->id == CALL_READ && descriptor_is(task, call->args[0], "pipe"));
}

bool stop_breaks_for_good(const struct task *task, const struct syscall_state *call, uint64_t pc)
{
	static const char question;
	struct code *code = &task->process->code;
	uint64_t mendable;
	if (code->arch->set_call_result || syscall_traits(call->id)->stop != STOP_BREAKS)
		return false;
	if (!code_recall(code, &question, pc, &mendable))
		mendable =
			code_remember(code, &question, pc, call_can_be_restarted(code->target, pc));
	// Of descriptors, only a socket can have the timeout that keeps a call from restarting.
	bool descriptor_known = syscall_traits(call->id)->names_fd && call->args[0] != UINT64_MAX;
	return !mendable && (!descriptor_known || descriptor_is(task, call->args[0], "socket"));
}

static bool is_spared(const struct task *task)
{
	return clock_now() < task->spared_until;
}

// If such a thread has moved on, what it does now would not be a fair sample.
static bool slept_at_instant(const struct task *task)
{
	return task->instant != INSTANT_NONE && task->sample.blocked;
}

// Reading the other threads takes time, in which this one may have gone into any call.
static bool is_still_safe(void *owner)
{
	struct task *task = owner;
	struct syscall_state call;
	if (task->sample.state == THREAD_STOPPED)
		return true;
	if (task_peek_call(task, &call))
		return call_survives_stop(task, &call);
	return !is_spared(task) && !slept_at_instant(task);
}

bool stop_is_harmless(const struct task *task)
{
	if (task->sample.state != THREAD_PARKED)
		return task->sample.state == THREAD_STOPPED || task->sample.state == THREAD_RUNNING;
	// The restarted call would see that the word has changed and return, curing a lost wake-up
	// before anyone has seen it.
	struct futex_call futex = futex_call_of(&task->sample.call);
	uint32_t word;
	if (futex.waiting && futex.op != FUTEX_LOCK_PI)
		return target_read_u32(task->process->target, futex.address, &word) &&
		       word == futex.expected;
	return call_survives_stop(task, &task->sample.call);
}

bool call_was_interrupted(const struct stopped_state *state)
{
	return state->call_result <= -ERESTARTSYS && state->call_result >= -ERESTART_RESTARTBLOCK;
}

// False for a blocked thread that woke just before our stop.
static bool is_where_we_left_it(const struct task *task, const struct stopped_state *state)
{
	int sp = task->process->target->arch->stack_pointer;
	return task->sample.state == THREAD_STOPPED ||
	       (call_was_interrupted(state) &&
		state->registers.value[sp] == task->sample.registers.value[sp] &&
		memcmp(state->call.args, task->sample.call.args, sizeof(task->sample.call.args)) ==
			0);
}

void copy_stopped(struct stop_request *request, const struct stopped_state *state)
{
	struct task *task = request->owner;
	struct target *target = task->process->target;
	if (target->arch->rewind_call && state->call_result == -EINTR)
		task_spare_if_fragile(task, &state->call, state->registers.pc);
	if (task->sample.blocked && !is_where_we_left_it(task, state)) {
		if (slept_at_instant(task)) {
			request->result = STOP_DECLINED;
			return;
		}
		task->sample.blocked = false;
		task->sample.state = THREAD_RUNNING;
	}
	task->resuming = !task->sample.blocked && call_was_interrupted(state);
	task->sample.call = state->call;
	task->sample.registers = state->registers;
	stack_copy_take(&task->sample.copy, target,
			state->registers.value[target->arch->stack_pointer], task->copy_limit);
	vec_each (glimpse, &task->glimpses)
		if (!target_read(target, glimpse->address, glimpse->image, glimpse->size))
			glimpse->address = 0;
}

struct stop_request task_stop_request(struct task *task)
{
	task_note_sleeps(task);
	return (struct stop_request){observed_of(task)->live, task->sample.tid, task, STOP_PENDING,
				     is_still_safe};
}

static void request_stop(request_list *requests, struct task *task)
{
	vec_push(requests, task_stop_request(task));
}

static void stop_each(struct stopper *stopper, void *context)
{
	request_list *requests = context;
	stopper_stop(stopper, requests->at, requests->count, copy_stopped, false);
}

// A thread that is trying a spin lock is waiting only if the lock was held during its stop. We
// did not know to look, so ask for that in another.
static bool needs_glimpse(struct task *task)
{
	const struct wait *wait = &task->wait;
	if (!wait->resumes_in_place || task->sample.held || task->sample.call.id != CALL_NONE ||
	    task_glimpse(task, wait))
		return false;
	vec_push(&task->glimpses, (struct glimpse){wait->address, wait_image_size(wait), {0}});
	return true;
}

// False when the thread should be stopped again, for a longer copy or a look at its lock.
static bool digest_stop(struct sampler *sampler, const struct stop_request *request)
{
	struct task *task = request->owner;
	struct observed *process = observed_of(task);
	if (request->result == STOP_DONE) {
		task->stopped_by_us = task->sample.blocked;
		task->tried_stop = true;
		return digest(sampler, task, &task->sample.copy) && !needs_glimpse(task);
	}
	task->glimpses.count = 0;
	if (request->result == STOP_DECLINED && slept_at_instant(task))
		return true;
	if (request->result == STOP_DECLINED) {
		capture_task(sampler, task);
		if (task->sample.state == THREAD_RUNNING)
			digest_without_stack(
				sampler, task,
				"it is running, in and out of a call that a stop would "
				"cut short");
		return true;
	}
	task->tried_stop = true;
	if (request->result == STOP_REFUSED)
		observed_check_tracer(process, task->sample.tid, true);
	process->stop_timeouts += request->result == STOP_TIMED_OUT;
	if (task->sample.blocked)
		return true;
	task->starved |= request->result == STOP_TIMED_OUT;
	digest_without_stack(
		sampler, task,
		request->result == STOP_TIMED_OUT
			? "it did not stop in time: it got no CPU, or is busy in the kernel"
		: request->result == STOP_GONE ? "the thread has exited"
					       : "it is running, and could not be stopped");
	return true;
}

static struct error *stop_and_digest(struct sampler *sampler, request_list *requests)
{
	struct error *error = NULL;
	for (int round = 0; round < STOP_ROUNDS && requests->count && !error; round++) {
		error = stopper_run(stop_each, requests);
		size_t again = 0;
		vec_each (request, requests)
			if (!error && !digest_stop(sampler, request))
				requests->at[again++] = *request;
		requests->count = again;
	}
	vec_free(requests);
	return error;
}

static bool wants_registers(const struct task *task)
{
	return task->sample.blocked && !task->tried_stop && stop_is_harmless(task);
}

static void plan_glimpse(struct glimpses *plan, const struct wait *wait)
{
	bool wanted = wait->family && wait->kind->role == ROLE_LOCK && wait->address &&
		      plan->count < MAX_GLIMPSES;
	for (size_t i = 0; wanted && i < plan->count; i++)
		wanted = plan->at[i].address != wait->address;
	if (wanted)
		plan->at[plan->count++] =
			(struct glimpse){wait->address, wait_image_size(wait), {0}};
}

// A lock that changes hands quickly must be read while its holder is stopped, or the stack would
// show what that thread did after letting go.
void plan_glimpses(const struct observed *process, struct glimpses *ret)
{
	ret->count = 0;
	vec_each (task, &process->state.tasks)
		plan_glimpse(ret, &(*task)->wait);
	vec_each (recent, &process->recent)
		plan_glimpse(ret, &recent->wait);
}

void task_expect_glimpses(struct task *task, const struct glimpses *plan)
{
	task->glimpses.count = 0;
	for (size_t i = 0; i < plan->count; i++)
		vec_push(&task->glimpses, plan->at[i]);
}

// True if what came of the thread's stop at the instant will do.
static bool digest_instant(struct sampler *sampler, struct task *task)
{
	struct stop_request made = {.owner = task,
				    .result = task->instant == INSTANT_STOPPED ? STOP_DONE
									       : STOP_TIMED_OUT};
	bool was_asleep = task->resuming; // digesting clears it if the lock has moved on
	if ((task->instant != INSTANT_STOPPED && task->instant != INSTANT_LATE) ||
	    !digest_stop(sampler, &made)) {
		task->instant = INSTANT_NONE;
		return false;
	}
	// It ran at the instant, and fell asleep on the lock while we were stopping others.
	if (was_asleep && task->sample.call.id == CALL_FUTEX && task->wait.family &&
	    task->wait.kind->role == ROLE_LOCK && !task->wait.polling)
		task->wait = (struct wait){0};
	return true;
}

static const char *why_not_stopped(const struct sampler *sampler, const struct observed *process)
{
	if (process->followed)
		return "it is running, and only processes named with -p are stopped";
	if (sampler->options.stop == STOP_NONE)
		return "it is running, and this look was taken without stops (as with --stop=none)";
	return "it is running, and another tracer has it";
}

struct error *capture_running(struct sampler *sampler, struct observed *process)
{
	request_list requests = {0};
	bool may_stop = observed_may_stop(sampler, process);
	process->running.count = 0;
	vec_each (entry, &process->state.tasks) {
		struct task *task = *entry;
		bool running = task->sample.state == THREAD_RUNNING && !task->sample.blocked;
		if (running)
			vec_push(&process->running, task);
		if (running && digest_instant(sampler, task))
			continue;
		if (running && !may_stop)
			digest_without_stack(sampler, task, why_not_stopped(sampler, process));
		else if (running ||
			 (may_stop &&
			  (task->trace.end == TRACE_NEEDS_REGISTER || task->wait.wants_registers) &&
			  wants_registers(task)))
			request_stop(&requests, task);
	}
	struct glimpses plan;
	plan_glimpses(process, &plan);
	vec_each (request, &requests) {
		struct task *task = request->owner;
		if (!task->sample.blocked)
			task_expect_glimpses(task, &plan);
	}
	return stop_and_digest(sampler, &requests);
}

bool capture_registers(struct sampler *sampler, struct task *task)
{
	if (!observed_may_stop(sampler, observed_of(task)) || !wants_registers(task))
		return false;
	request_list requests = {0};
	request_stop(&requests, task);
	error_destroy(stop_and_digest(sampler, &requests));
	return task->sample.registers.has_flags;
}

static void freeze_process(struct sampler *sampler, struct stopper *stopper,
			   struct observed *process, request_list *requests)
{
	// Threads that still run can start others, or wake those that we leave asleep.
	for (int round = 0; round < FREEZE_ROUNDS; round++) {
		size_t first = requests->count;
		vec_each (task, &process->state.tasks) {
			if ((*task)->sample.held || (*task)->sample.state == THREAD_EXITED ||
			    (sampler->options.stop != STOP_ALL && !(*task)->checked))
				continue;
			// It may have entered a call that a stop would break.
			capture_task(sampler, *task);
			(*task)->sample.held = stop_is_harmless(*task);
			if ((*task)->sample.held)
				request_stop(requests, *task);
		}
		stopper_stop(stopper, requests->at + first, requests->count - first, copy_stopped,
			     true);
		if (!observed_meet_threads(process) && requests->count == first)
			break;
	}
}

void capture_frozen(struct sampler *sampler, struct stopper *stopper)
{
	request_list requests = {0};
	vec_each (process, &sampler->processes)
		if (observed_may_stop(sampler, *process))
			freeze_process(sampler, stopper, *process, &requests);
	vec_each (request, &requests) {
		struct task *task = request->owner;
		task->sample.held = request->result == STOP_DONE;
		for (int round = 0; !digest_stop(sampler, request) && round < STOP_ROUNDS; round++)
			stack_copy_take(&task->sample.copy, task->process->target,
					task->trace.frames.at[0].sp, task->copy_limit);
	}
	vec_free(&requests);
}
