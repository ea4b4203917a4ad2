#include "cli/watch_children.h"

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

void brood_init(struct brood *brood, const struct options *options, pid_t command)
{
	*brood = (struct brood){.command = command};
	vec_each (id, &options->pids) {
		pid_t pid = host_process_of(&live_host, *id) ?: *id;
		AUTO_FREE char *path = format_string("/proc/%d", pid);
		vec_push(&brood->named,
			 (struct named_process){pid,
						open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)});
	}
	host_children(&live_host, getpid(), &brood->strangers);
	remove_pid(&brood->strangers, command);
	// An inherited child's orphans would come to us too, and could not be told apart.
	brood->adopts =
		command && !brood->strangers.count && prctl(PR_SET_CHILD_SUBREAPER, 1UL) == 0;
}

void brood_deinit(struct brood *brood)
{
	vec_each (process, &brood->named)
		close_descriptor(&process->directory);
	vec_free(&brood->named);
	vec_free(&brood->adopted);
	vec_free(&brood->strangers);
}

bool brood_command_has_ended(const struct brood *brood)
{
	siginfo_t info = {0};
	return brood->command &&
	       waitid(P_PID, (id_t)brood->command, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       info.si_pid && info.si_code != CLD_TRAPPED;
}

void brood_reap(struct brood *brood)
{
	pid_list children = {0};
	host_children(&live_host, getpid(), &children);
	vec_each (child, &children) {
		siginfo_t info = {0};
		if (*child == brood->command ||
		    waitid(P_PID, (id_t)*child, &info, WEXITED | WNOHANG | __WNOTHREAD) != 0 ||
		    !info.si_pid)
			continue;
		remove_pid(&brood->strangers, *child);
		remove_pid(&brood->adopted, *child);
	}
	vec_free(&children);
}

// Our children, less the strangers, and less the command once it has ended.
static void list_members(const struct brood *brood, pid_list *ret)
{
	bool ended = brood_command_has_ended(brood); // first, so that its orphans are listed
	ret->count = 0;
	host_children(&live_host, getpid(), ret);
	vec_each (stranger, &brood->strangers)
		remove_pid(ret, *stranger);
	if (ended)
		remove_pid(ret, brood->command);
}

void brood_attach_orphans(struct brood *brood, struct sampler *sampler)
{
	pid_list members = {0};
	if (brood->adopts)
		list_members(brood, &members);
	vec_each (member, &members) {
		if (*member == brood->command || pid_list_has(&brood->adopted, *member))
			continue;
		vec_push(&brood->adopted, *member);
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
static struct error *kill_descendants(struct brood *brood)
{
	if (!brood->adopts) {
		host_add_descendants(&live_host, &brood->strangers, MAX_STRANGERS);
		prctl(PR_SET_CHILD_SUBREAPER, 1UL);
	}
	pid_list members = {0};
	struct error *error = NULL;
	double end = clock_now() + KILL_PATIENCE_S;
	for (list_members(brood, &members); members.count; list_members(brood, &members)) {
		vec_each (member, &members)
			kill(*member, SIGKILL);
		if (clock_now() > end) {
			error = survivor(*members.at, kill(*members.at, 0) ? errno : 0);
			break;
		}
		clock_sleep_until(clock_now() + KILL_PAUSE_S);
		brood_reap(brood);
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

struct error *brood_kill(struct brood *brood)
{
	if (brood->command)
		return kill_descendants(brood);
	struct error *error = NULL;
	vec_each (process, &brood->named)
		if (!kill_named(process) && errno == EPERM && !error)
			error = survivor(process->pid, EPERM);
	return error;
}
