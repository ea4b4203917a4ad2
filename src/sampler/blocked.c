// Reading threads without stopping them.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "locks/families.h"
#include "sampler/activity.h"
#include "sampler/capture.h"
#include "sampler/cpu_clocks.h"
#include "sampler/read_ahead.h"
#include "sampler/stillness.h"
#include "target/calls.h"

enum { COPY_ATTEMPTS = 6, MAX_GUESSES = 16, SCOUT_CPU_NS = 5000000 };
// Between looks that are this close, a wait is taken to begin at the look that sees it.
static const double CLOSE_LOOKS_S = 0.02;
static const double NAME_LIFETIME_S = 1;
static const double SPARE_S = 10, SCOUT_S = 0.05, SCOUT_PAUSE_S = 0.00002;

// A stop does not interrupt a write to one. Asks no file server, which might never answer.
static bool is_regular_file(const struct task *task, uint64_t fd)
{
	char path[48];
	struct statx file;
	snprintf(path, sizeof(path), "%d/fd/%d", task->sample.tid, (int)fd);
	return statx(observed_of(task)->live->task_fd, path, AT_STATX_DONT_SYNC, STATX_TYPE,
		     &file) == 0 &&
	       S_ISREG(file.stx_mode);
}

// A thread in a transfer wakes for each piece, and cannot then be told from one in its own code.
// Nor can one that is about to enter a call which we could not mend.
void task_spare_if_fragile(struct task *task, const struct syscall_state *call, uint64_t pc)
{
	if ((call_moves_data_in_pieces(call) && !is_regular_file(task, call->args[0])) ||
	    stop_breaks_for_good(task, call, pc))
		task->spared_until = clock_now() + SPARE_S;
}

static bool read_call(struct task *task, struct syscall_state *call, struct registers *registers)
{
	char text[256];
	ssize_t length = task->call_fd >= 0 ? pread(task->call_fd, text, sizeof(text) - 1, 0) : -1;
	if (length > 0)
		text[length] = '\0';
	else
		length = proc_read(observed_of(task)->live->task_fd, text, sizeof(text),
				   "%d/syscall", task->sample.tid);
	if (length <= 0 || !proc_parse_syscall(text, task->process->target->arch, call, registers))
		return false;
	target_settle_call(task->process->target, call);
	task_spare_if_fragile(task, call, registers->pc);
	return true;
}

bool task_peek_call(struct task *task, struct syscall_state *ret)
{
	struct registers registers;
	return read_call(task, ret, &registers);
}

static bool adopt_stat(struct sampler *sampler, struct task *task, const struct proc_stat *stat)
{
	struct live_target *live = observed_of(task)->live;
	memcpy(task->name, stat->name, sizeof(task->name));
	if (task->sample.tid == live->target.pid) {
		memcpy(live->name, stat->name, sizeof(live->name));
		live->parent = stat->parent;
	}
	task->cpu = stat->cpu;
	task->rt_priority = stat->rt_priority;
	task->stat_read_at = sampler->now;
	task->state_assumed = false;
	task->sample.state = stat->state == 'R'		 ? THREAD_RUNNING
			     : stat->state == 'D'	 ? THREAD_UNINTERRUPTIBLE
			     : strchr("Tt", stat->state) ? THREAD_STOPPED
			     : strchr("ZX", stat->state) ? THREAD_EXITED
							 : THREAD_PARKED;
	return task->sample.state != THREAD_EXITED;
}

static bool read_stat(struct sampler *sampler, struct task *task)
{
	struct proc_stat stat;
	return proc_read_stat(observed_of(task)->live->task_fd, task->sample.tid, &stat) &&
	       adopt_stat(sampler, task, &stat);
}

// Our own stop costs a blocked thread two time slices: one to stop, and one to block again. If it
// is preempted on the way, as a nice thread often is, it takes more but still sleeps only twice.
static bool resumed_same_wait(struct task *task, struct activity now)
{
	struct syscall_state call;
	struct registers registers;
	int sp = task->process->target->arch->stack_pointer;
	if (now.slices - task->activity.slices > 2 &&
	    !(task->sleeps && task_count_sleeps(task) == task->sleeps + 2))
		return false;
	if (!read_call(task, &call, &registers))
		return task->stopped_by_us = now.slices - task->activity.slices < 2; // on its way
	if (registers.value[sp] != task->sample.registers.value[sp] ||
	    memcmp(call.args, task->sample.call.args, 3 * sizeof(*call.args)) != 0)
		return false;
	task->activity = now;
	return true;
}

static bool is_unchanged(struct sampler *sampler, struct task *task, struct activity *now)
{
	bool was_stopped = task->stopped_by_us;
	task->stopped_by_us = false;
	if (!task_read_activity(sampler, task, now))
		return false;
	return task->sample.blocked &&
	       (was_stopped ? resumed_same_wait(task, *now) : same_activity(*now, task->activity));
}

bool task_has_stayed(struct sampler *sampler, struct task *task)
{
	struct activity now;
	struct syscall_state call;
	struct registers registers;
	// One that has been woken, and may own the lock already, shows no activity until it runs.
	return task->sample.blocked && read_call(task, &call, &registers) &&
	       is_unchanged(sampler, task, &now);
}

static void note_parked_time(struct sampler *sampler, struct task *task)
{
	struct proc_sched sched;
	if (task->seen_at > 0 && sampler->now - task->seen_at < CLOSE_LOOKS_S)
		task->parked_since = sampler->now;
	else if (proc_read_sched(observed_of(task)->live->task_fd, task->sample.tid, &sched))
		task->parked_since =
			cpu_clocks_convert(sampler->clocks, task->cpu, sched.last_ran_ns);
	else
		task->parked_since = NAN;
}

// A copy is whole if the thread's counters are the same before and after it.
static bool copy_blocked(struct sampler *sampler, struct task *task, struct activity before)
{
	struct target *target = task->process->target;
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		if (!read_call(task, &task->sample.call, &task->sample.registers) ||
		    !read_stat(sampler, task) || task->sample.state == THREAD_RUNNING)
			return false;
		stack_copy_take(&sampler->scratch, target,
				task->sample.registers.value[target->arch->stack_pointer],
				task->copy_limit);
		if (!task_read_activity(sampler, task, &task->activity))
			return false;
		task->sample.blocked = same_activity(before, task->activity);
		before = task->activity;
		if (task->sample.blocked && digest(sampler, task, &sampler->scratch))
			return true;
	}
	return false;
}

// Stopping the thread that hogs its CPU gives it a moment there, so "none" would be too strict.
static bool is_starved(const struct task *task, struct activity now, double interval_s)
{
	static const double LEAST_SHARE = 0.01;
	double ran_s = (double)(now.run_ns - task->activity.run_ns) / 1e9;
	double queued_s = (double)(now.queued_ns - task->activity.queued_ns) / 1e9;
	return same_activity(now, task->activity) ||
	       (ran_s < LEAST_SHARE * interval_s && queued_s > interval_s / 2);
}

static void keep_blocked(struct sampler *sampler, struct task *task)
{
	// Job control and renaming change a thread without its running.
	if ((task->sample.state != THREAD_PARKED || task->state_assumed) &&
	    !read_stat(sampler, task))
		task->sample.state = THREAD_EXITED;
	if (task->wait.provisional && task->guesses++ < MAX_GUESSES)
		task->wait = recognise_wait(task);
}

static void mark_running(struct sampler *sampler, struct task *task, struct activity now,
			 bool had_no_cpu)
{
	task->sample.blocked = false;
	task->activity = now;
	if (task->sample.state != THREAD_EXITED &&
	    (task->stat_read_at == 0 || !now.slices ||
	     sampler->now - task->stat_read_at > NAME_LIFETIME_S))
		task->sample.state = read_stat(sampler, task) ? THREAD_RUNNING : THREAD_EXITED;
	if (task->sample.state == THREAD_EXITED) {
		if (task->sample.tid == task->process->target->pid || !task->stack)
			digest_without_stack(sampler, task, "the thread has exited");
		task->wait = (struct wait){0};
		return;
	}
	task->sample.state = THREAD_RUNNING;
	task->starved = had_no_cpu;
}

void capture_task(struct sampler *sampler, struct task *task)
{
	struct activity now = {0};
	task->fresh = task->starved = task->resuming = false;
	task->instant = INSTANT_NONE;
	task->glimpses.count = 0;
	if (is_unchanged(sampler, task, &now)) {
		keep_blocked(sampler, task);
		return;
	}
	bool had_no_cpu = task->seen_at > 0 && is_starved(task, now, sampler->now - task->seen_at);
	stack_copy_deinit(&task->sample.copy);
	if (!copy_blocked(sampler, task, now))
		mark_running(sampler, task, now, had_no_cpu);
	else if (task->watched_from == sampler->now)
		note_parked_time(sampler, task);
}

void task_glance(struct sampler *sampler, struct task *task)
{
	if (!task_read_activity(sampler, task, &task->glanced))
		return;
	task->sample.blocked &= same_activity(task->glanced, task->activity);
	task->instant = task->sample.blocked ? INSTANT_UNCHANGED
			: read_call(task, &task->sample.call, &task->sample.registers)
				? INSTANT_BLOCKED
				: INSTANT_RUNNING;
	if (task->instant == INSTANT_RUNNING)
		task->sample.state = THREAD_RUNNING;
}

void task_confirm_glance(struct sampler *sampler, struct task *task)
{
	struct target *target = task->process->target;
	if (task->instant == INSTANT_BLOCKED)
		stack_copy_take(&task->sample.copy, target,
				task->sample.registers.value[target->arch->stack_pointer],
				task->copy_limit);
	else if (task->instant != INSTANT_UNCHANGED)
		return;
	struct activity now;
	if (task_read_activity(sampler, task, &now) && same_activity(now, task->glanced))
		return;
	task->left_other_call = task->instant == INSTANT_BLOCKED &&
				task->sample.call.id != CALL_FUTEX &&
				task->sample.call.id != CALL_RESTART;
	task->instant = task->instant == INSTANT_BLOCKED ? INSTANT_NONE : INSTANT_STIRRING;
}

// A busy thread goes in and out of such sleeps all the time. If it stays in this one,
// keep_blocked() finds out whether it was really stopped there.
static bool assume_parked(const struct sampler *sampler, struct task *task)
{
	enum syscall_id call = task->sample.call.id;
	task->state_assumed =
		(call == CALL_EPOLL_WAIT || call == CALL_POLL || call == CALL_SLEEP) &&
		sampler->now - task->stat_read_at < NAME_LIFETIME_S &&
		sampler->now - task->seen_at < CLOSE_LOOKS_S;
	if (task->state_assumed)
		task->sample.state = THREAD_PARKED;
	return task->state_assumed;
}

static bool adopt_blocked(struct sampler *sampler, struct task *task)
{
	task->sample.blocked = assume_parked(sampler, task) || read_stat(sampler, task);
	if (!task->sample.blocked)
		return false;
	if (task->sample.state == THREAD_RUNNING) // since the instant
		task->sample.state = THREAD_PARKED;
	task->activity = task->glanced;
	task->sample.blocked = digest(sampler, task, &task->sample.copy);
	stack_copy_deinit(&task->sample.copy);
	if (task->sample.blocked && task->watched_from == sampler->now)
		note_parked_time(sampler, task);
	return task->sample.blocked;
}

// False if its stack is deeper than the copy.
static bool adopt_early(struct sampler *sampler, struct task *task,
			const struct early_reading *early)
{
	task->sample.call = early->call;
	task->sample.registers = early->registers;
	task->activity = early->activity;
	task_spare_if_fragile(task, &task->sample.call, task->sample.registers.pc);
	adopt_stat(sampler, task, &early->stat);
	task->sample.blocked = true;
	task->sample.blocked = digest(sampler, task, &early->copy);
	vec_trim(&task->trace.frames);
	task->parked_since = early->parked_since;
	return task->sample.blocked;
}

static bool keep_still(struct sampler *sampler, struct task *task)
{
	if (!task_is_still(sampler, task))
		return false;
	task->fresh = false;
	keep_blocked(sampler, task);
	return true;
}

// False if the thread has to be read afresh.
static bool adopt_instant(struct sampler *sampler, struct task *task)
{
	if (task->instant == INSTANT_NONE)
		return false;
	task->fresh = task->starved = false;
	if (task->instant != INSTANT_STOPPED) {
		task->resuming = false;
		task->glimpses.count = 0;
	}
	if (task->instant == INSTANT_BLOCKED)
		return adopt_blocked(sampler, task);
	if (task->instant == INSTANT_UNCHANGED || task->instant == INSTANT_STIRRING)
		keep_blocked(sampler, task);
	else
		mark_running(sampler, task, task->glanced,
			     is_starved(task, task->glanced, sampler->now - task->seen_at));
	return true;
}

static void note_movement(struct sampler *sampler, struct task *task)
{
	if (task->sample.blocked && (!task->fresh || task->seen_at == 0))
		return;
	task->moved_at = sampler->now;
	if (task->call_fd >= 0 || task->seen_at == 0 || sampler->descriptors_left <= 0)
		return;
	char path[32];
	snprintf(path, sizeof(path), "%d/syscall", task->sample.tid);
	task->call_fd = openat(observed_of(task)->live->task_fd, path, O_RDONLY | O_CLOEXEC);
	sampler->descriptors_left -= task->call_fd >= 0;
}

// Whether a running thread has yet to show us what it does: by blocking, or by using a CPU.
static bool is_unknown(struct sampler *sampler, struct task *task)
{
	struct syscall_state call;
	struct activity now;
	return task->spared_until == 0 && !task_peek_call(task, &call) &&
	       task_read_activity(sampler, task, &now) &&
	       now.run_ns - task->activity.run_ns < SCOUT_CPU_NS;
}

// Before our first stop, gives the running threads time to show that they are in a transfer.
static void scout(struct sampler *sampler, struct observed *process)
{
	VEC(struct task *) unknown = {0};
	vec_each (task, &process->state.tasks)
		if ((*task)->sample.state == THREAD_RUNNING)
			vec_push(&unknown, *task);
	if (!unknown.count)
		return;
	for (double end = clock_now() + SCOUT_S; unknown.count && clock_now() < end;) {
		clock_sleep_until(clock_now() + SCOUT_PAUSE_S);
		for (size_t i = unknown.count; i-- > 0;)
			if (!is_unknown(sampler, unknown.at[i]))
				unknown.at[i] = unknown.at[--unknown.count];
	}
	vec_free(&unknown);
	struct activity now;
	vec_each (task, &process->state.tasks)
		if ((*task)->sample.blocked && !is_unchanged(sampler, *task, &now))
			capture_task(sampler, *task);
}

void capture_blocked(struct sampler *sampler, struct observed *process)
{
	struct read_ahead *ahead =
		sampler->now == sampler->first_look ? read_ahead_start(process) : NULL;
	vec_each (task, &process->state.tasks) {
		const struct early_reading *early =
			read_ahead_take(ahead, (size_t)(task - process->state.tasks.at));
		if (!(early && adopt_early(sampler, *task, early)) && !keep_still(sampler, *task) &&
		    !adopt_instant(sampler, *task))
			capture_task(sampler, *task);
		note_movement(sampler, *task);
		(*task)->seen_at = sampler->now;
	}
	read_ahead_stop(ahead);
	vec_each (each, &process->state.tasks)
		revisit_wait(*each, &(*each)->wait);
	if (sampler->now == sampler->first_look && observed_may_stop(sampler, process))
		scout(sampler, process);
}
