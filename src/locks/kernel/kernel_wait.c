#include "locks/kernel/kernel_wait.h"

#include <fcntl.h>
#include <signal.h>

#include "base/intern.h"
#include "base/text.h"
#include "model/keyed.h"

bool site_sleeps_in_kernel(const struct site *site)
{
	const struct task *task = site->task;
	return site->process->host && task->sample.blocked && task->sample.state == THREAD_PARKED &&
	       !host_is_frozen(site->process->host, task->sample.tid);
}

bool site_names_file(const struct site *site, struct wait *wait)
{
	wait->file.tid = site->task->sample.tid;
	wait->file.fd = (int)site->task->sample.call.args[0];
	return site->process->host &&
	       host_open_file(site->process->host, wait->file.tid, wait->file.fd, &wait->file.open);
}

char *opening_info(const struct host *host, const struct opening *opening, struct file_id file)
{
	struct open_file now;
	if (!host_open_file(host, opening->tid, opening->fd, &now) ||
	    now.id.device != file.device || now.id.inode != file.inode)
		return NULL;
	return host_fdinfo(host, opening->tid, opening->fd);
}

void reading_process(struct reading *reading, pid_t pid, enum lock_mode mode, const char *reason)
{
	if (!reading->claims.count || vec_last(&reading->claims)->pid != pid)
		vec_push(&reading->claims,
			 (struct claim){.pid = pid, .mode = mode, .reason = reason});
}

void reading_descriptor(struct reading *reading, const struct opening *opening, const char *part)
{
	AUTO_FREE char *reason = format_string("has the %s as fd %d", part, opening->fd);
	reading_process(reading, opening->pid, MODE_EXCLUSIVE, intern(reason));
}

void reading_channel(struct reading *reading, const struct wait *wait)
{
	host_fd_path(reading->process->host, wait->file.tid, wait->file.fd, reading->name,
		     sizeof(reading->name));
	reading_detail(reading, wait->kind->detail);
	reading->any_holder = reading->by_descriptor = true;
}

uint64_t key_of_file(const struct wait *wait)
{
	return hash_mix(hash_mix(key_text(1, wait->kind->detail), wait->file.open.id.device),
			wait->file.open.id.inode);
}

bool is_brief(const struct process_state *process, const struct wait *wait)
{
	static const double BRIEF_S = 0.5;
	const struct task *task = process_task(process, wait->file.tid);
	return task && task->sample.at_instant && task->sample.time - task->age.since < BRIEF_S;
}

// Without those for crashes, and libc's own two, which are in too many programs to suggest
// anything.
static uint64_t telling_handlers(const struct process_state *process)
{
	const uint64_t usual = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
			       SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(32) |
			       SIGNAL_BIT(33);
	AUTO_FREE char *status = host_status(process->host, process->target->pid);
	return proc_signals(status, "SigCgt") & ~usual;
}

// A lone SIGINT is as common, and a handler would not use a descriptor that could block it.
bool may_be_self_pipe(const struct process_state *process, int write_flags)
{
	return telling_handlers(process) & ~(write_flags & O_NONBLOCK ? 0 : SIGNAL_BIT(SIGINT));
}

// These calls take no timeout, so programs set an alarm or a timer.
//
// /proc does not show a pending alarm(), so a handler must stand for one. That says nothing of a
// program that catches whatever would kill it, as bash does for a trap on EXIT; but a shell reads
// a byte at a time for `read`, which may have a timeout.
static bool may_have_set_alarm(const struct syscall_state *call, uint64_t caught)
{
	const uint64_t seldom_caught =
		SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGXFSZ);
	return caught & SIGNAL_BIT(SIGALRM) &&
	       (~caught & seldom_caught || (call->id == CALL_READ && call->args[2] == 1));
}

// A CPU clock stands still in a deadlock, and a profiler's handler lets the call go on.
static uint64_t signals_of_timers(const struct host *host, pid_t pid)
{
	AUTO_FREE char *text = host_read(host, "/proc/%d/timers", pid);
	uint64_t signals = 0;
	for (const char *at = text; (at = proc_field(at, "signal"));) {
		long signal = strtol(at, NULL, 10), clock = proc_number(at, "ClockID", -1);
		if (signal > 0 && signal <= 64 && !starts_with(proc_field(at, "notify"), "none") &&
		    clock >= 0 && clock != CLOCK_PROCESS_CPUTIME_ID &&
		    clock != CLOCK_THREAD_CPUTIME_ID)
			signals |= SIGNAL_BIT(signal);
	}
	return signals & ~(SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM));
}

bool may_be_woken_by_signal(const struct process_state *process, uint64_t fatal)
{
	return telling_handlers(process) & ~fatal ||
	       signals_of_timers(process->host, process->target->pid);
}

bool alarm_may_interrupt(const struct task *task)
{
	const uint64_t ignored_by_default = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) |
					    SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
	const struct host *host = task->process->host;
	const struct syscall_state *call = &task->sample.call;
	// No handler runs in the parent of a vfork.
	if (!host || call->id == CALL_VFORK || call->id == CALL_CLONE)
		return false;
	AUTO_FREE char *status = host_status(host, task->sample.tid);
	uint64_t caught = proc_signals(status, "SigCgt");
	uint64_t expected = signals_of_timers(host, task->process->target->pid) |
			    (may_have_set_alarm(call, caught) ? SIGNAL_BIT(SIGALRM) : 0);
	return expected & ~proc_signals(status, "SigBlk") & ~proc_signals(status, "SigIgn") &
	       (caught | ~ignored_by_default);
}
