// From a thread's registers and stack copy to its stack, its wait, and words for what it does.
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>

#include "locks/families.h"
#include "sampler/capture.h"
#include "sampler/interrupted.h"
#include "sampler/stacks.h"

enum { MAX_COPY = 8 << 20, COPY_GROWTH = 8 };

// restart_syscall keeps the arguments, and the code that made the call is still there.
static enum syscall_id restarted_call(struct task *task)
{
	enum syscall_id id = call_made_at(task, 0);
	if (id == CALL_FUTEX || id == CALL_SLEEP || id == CALL_POLL)
		return id;
	// A shared stub takes the number as an argument. Only three calls restart this way.
	const uint64_t *args = task->sample.call.args;
	struct target *target = task->process->target;
	uint32_t op = (uint32_t)args[1] & (uint32_t)FUTEX_CMD_MASK;
	bool third_is_pointer = args[2] >> 32 || (target->arch->pointer_size == 4 &&
						  target_mapping(target, args[2]));
	if (!target_mapping(target, args[0]))
		return args[0] || third_is_pointer ? CALL_SLEEP : CALL_POLL;
	if ((op == FUTEX_WAIT || op == FUTEX_WAIT_BITSET) && target_mapping(target, args[3]))
		return CALL_FUTEX;
	return args[1] && !target_mapping(target, args[1]) ? CALL_POLL : CALL_SLEEP;
}

static char *describe(const struct task *task)
{
	const struct syscall_traits *traits = syscall_traits(task->sample.call.id);
	if (!task->sample.blocked)
		return NULL;
	if (task->sample.call.id == CALL_OTHER)
		return format_string("blocked in system call %ld", task->sample.call.number);
	if (!traits->names_fd)
		return copy_string(traits->doing);
	char path[48], file[256];
	int fd = (int)task->sample.call.args[0];
	snprintf(path, sizeof(path), "%d/fd/%d", task->sample.tid, fd);
	ssize_t length = readlinkat(observed_of(task)->live->task_fd, path, file, sizeof(file));
	if (length <= 0)
		return format_string("%s fd %d", traits->doing, fd);
	return format_string("%s fd %d (%.*s)", traits->doing, fd, (int)length, file);
}

// The place that called the lock's code. It stays the same for as long as one wait lasts.
static struct trace_frame caller_of_wait(const struct task *task, const struct wait *wait)
{
	if (!wait->family || wait->inner_frames >= task->trace.frames.count)
		return (struct trace_frame){0};
	return task->trace.frames.at[wait->inner_frames];
}

static bool still_called_from(const struct task *task, struct trace_frame caller)
{
	// The first frame could be the caller itself, returned from the wait.
	for (size_t i = 1; caller.pc && i < task->trace.frames.count; i++)
		if (task->trace.frames.at[i].pc == caller.pc &&
		    task->trace.frames.at[i].sp == caller.sp)
			return true;
	return false;
}

// Whether it has used no more CPU than napping takes, since we last caught it in its polling wait.
static bool has_only_polled(const struct sampler *sampler, const struct task *task,
			    const struct wait *wait)
{
	static const double SLACK_S = 0.002, NAPPING_SHARE = 0.1;
	double used_s = (double)(task->activity.run_ns - task->polled_run_ns) / 1e9;
	return wait->polling &&
	       (wait->spinning ||
		used_s < SLACK_S + NAPPING_SHARE * (sampler->now - task->polled_at));
}

static void begin_wait(struct sampler *sampler, struct task *task)
{
	task->watched_from = sampler->now;
	task->parked_since = task->wait.family ? sampler->now : NAN;
	task->guesses = 0;
}

static void unwind_copy(struct sampler *sampler, struct task *task, const struct stack_copy *copy)
{
	struct observed *process = observed_of(task);
	unwind(process->unwinder, &task->sample.registers, copy, false, &task->trace);
	// A library may have been loaded since we read the map.
	if (task->trace.end == TRACE_DAMAGED && observed_remap(sampler, process))
		unwind(process->unwinder, &task->sample.registers, copy, false, &task->trace);
	// A stop would come too late for a brief wait, and so lose it.
	if (task->trace.end == TRACE_NEEDS_REGISTER &&
	    (task->instant == INSTANT_BLOCKED ||
	     !(observed_may_stop(sampler, process) && stop_is_harmless(task))))
		unwind(process->unwinder, &task->sample.registers, copy, true, &task->trace);
}

bool digest(struct sampler *sampler, struct task *task, const struct stack_copy *copy)
{
	struct wait before = task->wait;
	struct trace_frame caller = caller_of_wait(task, &before);

	unwind_copy(sampler, task, copy);
	task->verdicts.count = 0;
	stacks_name(task);
	if (task->sample.call.id == CALL_RESTART)
		task->sample.call.id = restarted_call(task);
	task->wait = recognise_wait(task);
	if (!task->sample.blocked)
		find_interrupted_wait(task);
	task->fresh = true;
	free(task->doing);
	task->doing = describe(task);

	bool polled_on = has_only_polled(sampler, task, &before);
	if (task->wait.polling) {
		task->polled_at = sampler->now;
		task->polled_run_ns = task->activity.run_ns;
	} else if (polled_on && !before.resumes_in_place &&
		   (!task->sample.blocked || task->sample.call.id == CALL_FUTEX) &&
		   still_called_from(task, caller)) {
		task->wait = before; // caught between two of its naps
	}
	bool same_object =
		before.family == task->wait.family && before.address == task->wait.address;

	if (!task->stopped_by_us) {
		task->tried_stop = false;
		if (!(same_object && polled_on))
			begin_wait(sampler, task);
	}

	if (task->trace.end != TRACE_BEYOND_COPY || task->copy_limit >= MAX_COPY)
		return true;
	task->copy_limit = task->copy_limit < MAX_COPY / COPY_GROWTH
				   ? task->copy_limit * COPY_GROWTH
				   : MAX_COPY;
	return false;
}

void digest_without_stack(struct sampler *sampler, struct task *task, const char *reason)
{
	// A look without a stack does not end a polling wait: the lock shows any progress.
	bool carry_on =
		has_only_polled(sampler, task, &task->wait) && task->sample.state == THREAD_RUNNING;
	stacks_set_missing(task, reason);
	task->verdicts.count = 0;
	task->sample.call = (struct syscall_state){.number = -1};
	free(task->doing);
	task->doing = NULL;
	if (carry_on)
		return;
	task->wait = (struct wait){0};
	begin_wait(sampler, task);
}
