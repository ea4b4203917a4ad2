#include "capture/stop_safety.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/syscall_restart.h"
#include "capture/workload.h"

enum { SCOUT_CPU_NS = 5000000 };
static const double SCOUT_S = 0.05, SCOUT_PAUSE_S = 0.00002;

// A stop does not interrupt a write to one. Asks no file server, which might never answer.
static bool is_regular_file(const struct live_thread *thread, uint64_t fd)
{
	char path[48];
	struct statx file;
	snprintf(path, sizeof(path), "%d/fd/%d", thread->tid, (int)fd);
	return statx(thread->process->live->task_fd, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) ==
		       0 &&
	       S_ISREG(file.stx_mode);
}

static bool descriptor_is(const struct live_thread *thread, uint64_t fd, const char *prefix)
{
	char path[48], link[16] = "";
	snprintf(path, sizeof(path), "%d/fd/%d", thread->tid, (int)fd);
	return readlinkat(thread->process->live->task_fd, path, link, sizeof(link) - 1) > 0 &&
	       starts_with(link, prefix);
}

static bool call_survives_stop(const struct live_thread *thread, const struct syscall_state *call)
{
	return syscall_traits(call->id)->stop == STOP_HARMLESS ||
	       (call->id == CALL_READ && descriptor_is(thread, call->args[0], "pipe:"));
}

static bool stop_breaks_for_good(const struct live_thread *thread, const struct syscall_state *call,
				 uint64_t pc)
{
	static const char question;
	struct code *code = thread->process->code;
	uint64_t restartable;
	if (code->arch->set_call_result || syscall_traits(call->id)->stop != STOP_BREAKS)
		return false;
	if (!code_recall(code, &question, pc, &restartable))
		restartable =
			code_remember(code, &question, pc, call_can_be_restarted(code->target, pc));
	bool descriptor_known = syscall_traits(call->id)->names_fd && call->args[0] != UINT64_MAX;
	return !restartable &&
	       (!descriptor_known || descriptor_is(thread, call->args[0], "socket:"));
}

// A thread in a transfer wakes for each piece, and cannot then be told from one in its own code.
// Nor can one that is about to enter a call which we could not restart.
void thread_spare_if_fragile(struct live_thread *thread, const struct syscall_state *call,
			     uint64_t pc)
{
	if ((call_moves_data_in_pieces(call) && !is_regular_file(thread, call->args[0])) ||
	    stop_breaks_for_good(thread, call, pc))
		thread_spare(thread, MISSING_SPARED, SPARE_S);
	// Of descriptors, only a socket can have the timeout that keeps a call from restarting.
	bool any_file = call->id == CALL_READ || call->id == CALL_WRITE;
	thread->sensitive = thread->sensitive ||
			    (syscall_traits(call->id)->stop == STOP_BREAKS &&
			     (!any_file || descriptor_is(thread, call->args[0], "socket:")));
}

bool thread_read_call(struct live_thread *thread, struct syscall_state *call,
		      struct registers *registers)
{
	if (!call_read(thread->process->live, thread->call_fd, thread->tid, call, registers))
		return false;
	thread_spare_if_fragile(thread, call, registers->pc);
	return true;
}

bool stop_is_harmless(const struct live_thread *thread)
{
	const struct sample *last = thread->last;
	if (!last || thread->kernel_worker)
		return false;
	if (last->state != THREAD_PARKED)
		return last->state == THREAD_STOPPED || last->state == THREAD_RUNNING;
	// The restarted call would see that the word has changed and return, curing a lost wake-up
	// before anyone has seen it.
	struct futex_call futex = futex_call_of(&last->call);
	uint32_t word;
	if (futex.waiting && futex.op != FUTEX_LOCK_PI)
		return target_read_u32(&thread->process->live->target, futex.address, &word) &&
		       word == futex.expected;
	return call_survives_stop(thread, &last->call);
}

bool stop_is_still_harmless(struct live_thread *thread)
{
	bool doubts = !thread->process->capture->stop_all;
	enum missing_stack why = doubts ? process_forbids_stop(thread) : STACK_NOT_MISSING;
	if (why) {
		thread->spared_for = why;
		return false;
	}
	struct syscall_state call;
	struct registers registers;
	if (doubts && !thread->last->blocked)
		spare_for_workload(thread);
	if (!thread_read_call(thread, &call, &registers))
		return clock_now() >= thread->spared_until;
	thread->spared_for = thread->spared_for ?: MISSING_SPARED;
	return call_survives_stop(thread, &call);
}

// Whether a running thread has yet to show us what it does: by blocking, or by using a CPU.
static bool is_unknown(struct live_thread *thread)
{
	struct syscall_state call;
	struct registers registers;
	struct counters now;
	return thread->spared_until == 0 && !thread_read_call(thread, &call, &registers) &&
	       thread_read_counters(thread, &now) &&
	       now.run_ns - thread->last->counters.run_ns < SCOUT_CPU_NS;
}

void scout_running_threads(struct live_process *process)
{
	thread_list unknown = {0};
	vec_each (thread, &process->threads)
		if ((*thread)->last && (*thread)->last->missing == MISSING_UNTIL_STOPPED)
			vec_push(&unknown, *thread);
	for (double end = clock_now() + SCOUT_S; unknown.count && clock_now() < end;) {
		clock_sleep_until(clock_now() + SCOUT_PAUSE_S);
		for (size_t i = unknown.count; i-- > 0;)
			if (!is_unknown(unknown.at[i]))
				unknown.at[i] = unknown.at[--unknown.count];
	}
	vec_free(&unknown);
}

void check_for_tracer(struct live_process *process, pid_t tid, bool refused)
{
	AUTO_FREE char *status =
		proc_read_all(process->live->task_fd, MAX_PROC_TEXT, "%d/status", tid);
	if (!status || !proc_field(status, "VmSize")) // an exiting thread refuses too
		return;
	pid_t tracer = (pid_t)proc_number(status, "TracerPid", 0), pid = process->live->target.pid;
	AUTO_FREE char *its_status =
		tracer ? proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/status", tracer) : NULL;
	tracer = its_status ? (pid_t)proc_number(its_status, "Tgid", tracer) : 0;
	free(process->stop_warning);
	process->stop_warning = NULL;
	struct proc_stat stat;
	if (tracer && tracer != getpid() && proc_read_stat(AT_FDCWD, tracer, &stat))
		process->stop_warning = format_string(
			"pid %d (%s) is tracing process %d, so lockwatch stopped no thread and "
			"running threads have no stack; detach it to see them",
			tracer, stat.name, pid);
	else if (refused && !tracer)
		process->stop_warning = format_string(
			"ptrace was refused for thread %d of process %d, so it has no stack; "
			"another tracer may have had it, or a seccomp filter forbids ptrace",
			tid, pid);
	process->traced = process->stop_warning && !refused;
}
