#include "locks/kernel/tokens.h"

#include <fcntl.h>

#include "base/text.h"

enum { MAX_SHARERS = 64 };

// We cannot see what another process polls, so that counts only for a build tool.
static bool all_threads_wait(const struct process_state *process, pid_t pid)
{
	struct proc_stat stat;
	bool may_poll =
		pid == process->target->pid || (host_stat(process->host, pid, &stat) &&
						name_matches(stat.name, "*make ninja cargo"));
	pid_list tids = {0};
	bool all = host_list(process->host, &tids, "/proc/%d/task", pid);
	for (size_t i = 0; all && i < tids.count; i++) {
		AUTO_FREE char *text = host_read(process->host, "/proc/%d/syscall", tids.at[i]);
		struct syscall_state call;
		struct registers registers;
		all = text && proc_parse_syscall(text, process->target->arch, &call, &registers) &&
		      (call.id == CALL_READ ||
		       (may_poll && (call.id == CALL_POLL || call.id == CALL_SELECT)) ||
		       call.id == CALL_WAIT4 || call.id == CALL_WAITID || call.id == CALL_FUTEX);
	}
	vec_free(&tids);
	return all;
}

// A job need not have the pipe: its parent gives the token back when it ends.
static bool has_job(const struct host *host, pid_t pid, const pid_list *sharers)
{
	pid_list children = {0};
	bool found = false;
	host_children(host, pid, &children);
	vec_each (child, &children)
		found |= !pid_list_has(sharers, *child);
	vec_free(&children);
	return found;
}

static void list_sharers(const struct host *host, const struct wait *wait,
			 const opening_list *openings, pid_list *ret)
{
	enum { READS = 1, WRITES = 2 };
	unsigned ends = 0;
	vec_each (opening, openings) {
		AUTO_FREE char *info = opening_info(host, opening, wait->file.open.id);
		int mode = proc_fd_flags(info) & O_ACCMODE;
		if (opening > openings->at && opening[-1].pid != opening->pid)
			ends = 0;
		ends |= !info		   ? 0
			: mode == O_RDONLY ? READS
			: mode == O_WRONLY ? WRITES
					   : READS | WRITES;
		if (ends == (READS | WRITES) && !pid_list_has(ret, opening->pid) &&
		    ret->count <= MAX_SHARERS)
			vec_push(ret, opening->pid);
	}
}

bool pipe_is_out_of_tokens(const struct wait *wait, const struct reading *reading,
			   const opening_list *openings)
{
	const struct process_state *process = reading->process;
	const struct task *task = process_task(process, wait->file.tid);
	// The idle processes of Python's multiprocessing poll just such pipes.
	if (!task || reading->claims.count < 2 ||
	    (wait->file.polled ? task->guest.frames.count : task->sample.call.args[2] != 1))
		return false;
	pid_list sharers = {0};
	list_sharers(process->host, wait, openings, &sharers);
	bool out = sharers.count == reading->claims.count && sharers.count <= MAX_SHARERS;
	for (size_t i = 0; out && i < sharers.count; i++)
		out = all_threads_wait(process, sharers.at[i]) &&
		      !has_job(process->host, sharers.at[i], &sharers);
	vec_free(&sharers);
	return out;
}
