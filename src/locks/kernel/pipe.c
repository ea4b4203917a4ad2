// A write to a full pipe or a read from an empty one. Whoever has the other end must act.
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "locks/kernel/kernel_wait.h"

static bool recognise(const struct site *site, struct wait *ret)
{
	enum syscall_id call = site->task->sample.call.id;
	if ((call != CALL_READ && call != CALL_WRITE) || !site_names_file(site, ret) ||
	    !S_ISFIFO(ret->file.open.mode) || !site_sleeps_in_kernel(site))
		return false;
	ret->kind = call == CALL_WRITE ? &kind_full_pipe : &kind_empty_pipe;
	ret->key = hash_mix(hash_mix(call == CALL_WRITE ? 2 : 1, ret->file.open.id.device),
			    ret->file.open.id.inode);
	return true;
}

// A process may read a pipe that its own signal handlers write. Handlers for crashes, libc's own
// two and a lone SIGINT are in too many programs to suggest that.
static bool may_be_self_pipe(const struct host *host, pid_t pid, int write_flags)
{
	uint64_t usual = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
			 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(32) |
			 SIGNAL_BIT(33) | (write_flags & O_NONBLOCK ? 0 : SIGNAL_BIT(SIGINT));
	AUTO_FREE char *status = host_status(host, pid);
	return proc_signals(status, "SigCgt") & ~usual;
}

static void find_other_ends(const struct wait *wait, enum reach reach, struct reading *ret)
{
	struct host *host = ret->process->host;
	pid_t pid = ret->process->target->pid;
	bool full = wait->kind == &kind_full_pipe, named = !starts_with(ret->name, "pipe:[");
	const struct openings *found = fd_index_openings(host, pid, &wait->file.open, reach);
	ret->unswept = !found->whole;
	// Anyone may yet open a FIFO, and servers wait on one for just that.
	ret->more_holders = named && !full;
	vec_each (opening, &found->list) {
		AUTO_FREE char *info = opening_info(host, opening, wait->file.open.id);
		int flags = proc_fd_flags(info);
		if (flags & O_PATH || (flags & O_ACCMODE) == (full ? O_WRONLY : O_RDONLY))
			continue;
		if (opening->pid == pid)
			ret->more_holders |= full ? named : may_be_self_pipe(host, pid, flags);
		AUTO_FREE char *reason = format_string("has the %s end as fd %d",
						       full ? "read" : "write", opening->fd);
		reading_process(ret, opening->pid, MODE_EXCLUSIVE, intern(reason));
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	bool full = wait->kind == &kind_full_pipe;
	host_fd_path(ret->process->host, wait->file.tid, wait->file.fd, ret->name,
		     sizeof(ret->name));
	reading_detail(ret, wait->kind->detail);
	ret->doing = full ? "blocked writing to" : NULL;
	ret->any_holder = ret->by_descriptor = true;
	// Most empty pipes are just idle, and not worth a search of the host.
	find_other_ends(wait, full ? REACH_HOST : REACH_RELATIVES, ret);
	if (!ret->claims.count && !full)
		find_other_ends(wait, REACH_HOST, ret);
	if (!ret->claims.count) {
		// Someone has it, or the call would have returned.
		ret->more_holders = true;
		reading_note(ret, "no process that lockwatch can read has the other end");
	}
}

const struct lock_family kernel_pipe = {.recognise_nameless = recognise, .read = inspect};
