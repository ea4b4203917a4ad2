#include "cli/watch_job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "os/process_tree.h"

enum { MAX_STRANGERS = 4096 };
static const double KILL_PATIENCE_S = 10, KILL_PAUSE_S = 0.005;

static void remove_pid(pid_list *list, pid_t pid)
{
	for (size_t i = list->count; i-- > 0;)
		if (list->at[i] == pid)
			list->at[i] = list->at[--list->count];
}

void job_init(struct job *job, const struct options *options, const struct launch *launch)
{
	pid_t command = launch->pid;
	*job = (struct job){.command = command};
	vec_each (id, &options->pids) {
		pid_t pid = host_process_of(&live_host, *id) ?: *id;
		AUTO_FREE char *path = format_string("/proc/%d", pid);
		vec_push(&job->named, (struct named_process){
					      pid, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)});
	}
	host_children(&live_host, getpid(), &job->strangers);
	remove_pid(&job->strangers, command);
	bool inherited = job->strangers.count > pid_list_has(&job->strangers, launch->witness.pid);
	// An inherited child's orphans would come to us too, and could not be told apart.
	job->adopts = command && !inherited && prctl(PR_SET_CHILD_SUBREAPER, 1UL) == 0;
}

void job_deinit(struct job *job)
{
	vec_each (process, &job->named)
		close_descriptor(&process->directory);
	vec_free(&job->named);
	vec_free(&job->adopted);
	vec_free(&job->strangers);
}

bool job_command_has_ended(const struct job *job)
{
	siginfo_t info = {0};
	return job->command &&
	       waitid(P_PID, (id_t)job->command, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       info.si_pid && info.si_code != CLD_TRAPPED;
}

void job_reap(struct job *job)
{
	pid_list children = {0};
	host_children(&live_host, getpid(), &children);
	vec_each (child, &children) {
		siginfo_t info = {0};
		if (*child == job->command ||
		    waitid(P_PID, (id_t)*child, &info, WEXITED | WNOHANG | __WNOTHREAD) != 0 ||
		    !info.si_pid)
			continue;
		remove_pid(&job->strangers, *child);
		remove_pid(&job->adopted, *child);
	}
	vec_free(&children);
}

// Our children, less the strangers, and less the command once it has ended.
static void list_members(const struct job *job, pid_list *ret)
{
	bool ended = job_command_has_ended(job); // first, so that its orphans are listed
	ret->count = 0;
	host_children(&live_host, getpid(), ret);
	vec_each (stranger, &job->strangers)
		remove_pid(ret, *stranger);
	if (ended)
		remove_pid(ret, job->command);
}

void job_attach_orphans(struct job *job, struct sampler *sampler)
{
	pid_list members = {0};
	if (job->adopts)
		list_members(job, &members);
	vec_each (member, &members) {
		if (*member == job->command || pid_list_has(&job->adopted, *member))
			continue;
		vec_push(&job->adopted, *member);
		error_destroy(sampler_attach(sampler, *member)); // it may be over, or set-uid
	}
	vec_free(&members);
}

static struct error *survivor(pid_t pid, int code)
{
	return error_create(code, "cannot kill process %d: %s", pid,
			    code ? "it is another user's; end it as that user"
				 : "it is held up in the kernel, and will die when it leaves");
}

// Only our own children are signalled, as their ids cannot be reused until we reap them. Each
// death makes the next generation ours.
static struct error *kill_descendants(struct job *job)
{
	if (!job->adopts) {
		host_add_descendants(&live_host, &job->strangers, MAX_STRANGERS);
		prctl(PR_SET_CHILD_SUBREAPER, 1UL);
	}
	pid_list members = {0};
	struct error *error = NULL;
	double end = clock_now() + KILL_PATIENCE_S;
	for (list_members(job, &members); members.count; list_members(job, &members)) {
		vec_each (member, &members)
			kill(*member, SIGKILL);
		if (clock_now() > end) {
			error = survivor(*members.at, kill(*members.at, 0) ? errno : 0);
			break;
		}
		clock_sleep_until(clock_now() + KILL_PAUSE_S);
		job_reap(job);
	}
	vec_free(&members);
	return error;
}

static bool kill_named(const struct named_process *process)
{
	if (syscall(SYS_pidfd_send_signal, process->directory, SIGKILL, NULL, 0) == 0)
		return true;
	// Before Linux 5.1, or under a seccomp filter that is as old.
	return errno != ESRCH && faccessat(process->directory, "stat", F_OK, 0) == 0 &&
	       kill(process->pid, SIGKILL) == 0;
}

struct error *job_kill(struct job *job)
{
	if (job->command)
		return kill_descendants(job);
	struct error *error = NULL;
	vec_each (process, &job->named)
		if (!kill_named(process) && errno == EPERM && !error)
			error = survivor(process->pid, EPERM);
	return error;
}
