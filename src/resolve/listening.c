#include "resolve/listening.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "base/text.h"
#include "infer/prospects.h"
#include "os/process_tree.h"

// One that is awake in such a call is on its way in or out, unless the call also moves data.
bool task_is_listening(const struct task *task)
{
	enum syscall_id call = task->sample.call.id;
	if (task->sample.blocked)
		return task->sample.state == THREAD_PARKED &&
		       (syscall_listens(call) || task->sample.missing == MISSING_KERNEL_WORKER);
	if (task->sample.state != THREAD_RUNNING)
		return false;
	if (call != CALL_NONE)
		return syscall_listens(call) && call != CALL_READ && call != CALL_RECEIVE &&
		       call != CALL_MESSAGE && call != CALL_ASYNC_IO;
	const struct frame *top = task->stack->count ? task->stack->frames : NULL;
	return top && top->runtime &&
	       name_matches(top->function, "*epoll_wait *epoll_pwait* poll *_poll ppoll *_ppoll "
					   "select *_select pselect *_pselect");
}

// These give a descriptor on which it waits for room, or -1. Were there room, it would be awake.
static int full_in_poll(const struct task *task)
{
	struct pollfd fds[64];
	const uint64_t *args = task->sample.call.args;
	size_t size = MIN(args[1], ARRAY_SIZE(fds)) * sizeof(*fds);
	size = target_read_some(task->process->target, args[0], fds, size);
	for (size_t i = 0; i < size / sizeof(*fds); i++)
		if (fds[i].fd >= 0 && fds[i].events & POLLOUT)
			return fds[i].fd;
	return -1;
}

static int full_in_select(const struct task *task)
{
	uint8_t set[128] = {0};
	const uint64_t *args = task->sample.call.args;
	size_t count = MIN((uint32_t)args[0], 8 * sizeof(set));
	if (args[2])
		target_read_some(task->process->target, args[2], set, (count + 7) / 8);
	for (size_t fd = 0; fd < count; fd++)
		if (set[fd / 8] >> fd % 8 & 1)
			return (int)fd;
	return -1;
}

// The kernel keeps the epoll locked while it lists it, so a large process is left alone.
static int full_in_epoll(const struct task *task)
{
	enum { MOST_DESCRIPTORS = 1024 };
	const struct host *host = task->process->host;
	AUTO_FREE char *status = host_status(host, task->sample.tid);
	if (proc_number(status, "FDSize", 0) > MOST_DESCRIPTORS)
		return -1;
	AUTO_FREE char *info = host_fdinfo(host, task->sample.tid, (int)task->sample.call.args[0]);
	for (const char *at = info; (at = proc_field(at, "tfd"));) {
		const char *events = strstr(at, "events:");
		unsigned long wanted = events ? strtoul(events + strlen("events:"), NULL, 16) : 0;
		if (wanted & EPOLLOUT && !(wanted & EPOLLET))
			return (int)strtol(at, NULL, 10);
	}
	return -1;
}

static struct misgiving doubt_listening(const struct task *task)
{
	const struct host *host = task->process->host;
	const struct syscall_state *call = &task->sample.call;
	pid_t tid = task->sample.tid;
	char path[128] = "";
	struct open_file file;
	if (syscall_traits(call->id)->names_fd || call->id == CALL_EPOLL_WAIT) {
		if (!host_fd_path(host, tid, (int)call->args[0], path, sizeof(path)) &&
		    errno == ENOENT && host_process_of(host, tid))
			return (struct misgiving){
				"that descriptor has been closed, which wakes nobody",
				"shut a socket down, or signal the thread, before closing what it "
				"waits on"};
		// An eventfd and the like may seem files too.
		if (call->id == CALL_READ && *path == '/' &&
		    host_open_file(host, tid, (int)call->args[0], &file) &&
		    (S_ISREG(file.mode) || S_ISBLK(file.mode)))
			return (struct misgiving){
				"a file should answer at once",
				"check its file system, as for a dead NFS or FUSE server"};
	}
	int full = call->id == CALL_POLL	 ? full_in_poll(task)
		   : call->id == CALL_SELECT	 ? full_in_select(task)
		   : call->id == CALL_EPOLL_WAIT ? full_in_epoll(task)
						 : -1;
	if (full < 0 || !host_fd_path(host, tid, full, path, sizeof(path)))
		return (struct misgiving){0};
	AUTO_FREE char *why = format_string("it waits for room to write to fd %d", full);
	return (struct misgiving){intern(why),
				  "see why the other end of that descriptor does not read"};
}

static struct misgiving doubt_pause(const struct task *task)
{
	const char *call = retried_call(task).name;
	if (call) {
		AUTO_FREE char *why = format_string("it then tries %s again", call);
		return (struct misgiving){
			intern(why), "see with strace -f whether that keeps failing, and on what"};
	}
	if (!task->sample.blocked && is_in_yield_loop(task))
		return (struct misgiving){
			"it yields in a loop, so it waits for something",
			"see with strace -f or lockwatch record what it keeps trying"};
	return (struct misgiving){0};
}

void check_seeming_idleness(struct task *task)
{
	const struct resolver *resolver = resolver_process_of(task)->resolver;
	const struct sample *sample = &task->sample;
	bool pauses = !sample->blocked || sample->call.id == CALL_SLEEP;
	// Snapshots that follow each other closely see many waits that are over at once.
	if (task->was_checked || task->wait.family || !task->trace.frames.count ||
	    task->trace.frames.at->by_runtime ||
	    (resolver->options.brief &&
	     (pauses ? sample->at_instant
		     : resolver->now - task->age.since < resolver->options.settle_s)))
		return;
	task->was_checked = true;
	if (pauses)
		task->misgiving = doubt_pause(task);
	else if (task->process->host && task_is_listening(task))
		task->misgiving = doubt_listening(task);
}
