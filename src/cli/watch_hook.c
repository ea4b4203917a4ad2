#include "cli/watch_hook.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "os/process_tree.h"

enum { MAX_RUNNING = 16, STATUS_NO_SHELL = 127 };
static const double SLACK_S = 2;

static _Noreturn void become_hook(const char *command, const struct hook_variable *variables)
{
	setpgid(0, 0);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	// Standard input and output are the watched command's.
	close(STDIN_FILENO);
	int ends[2];
	if (open("/dev/null", O_RDONLY) < 0 && pipe(ends) == 0) // a chroot may have no /dev
		close(ends[1]);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	for (; variables->name; variables++)
		setenv(variables->name, variables->value ?: "", 1);
	execl("/bin/sh", "sh", "-c", "--", command, NULL);
	dprintf(STDERR_FILENO, "lockwatch: --exec needs /bin/sh: %s\n", strerror(errno));
	_exit(STATUS_NO_SHELL);
}

static void await_hook(pid_t hook, double limit_s)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child, NULL);
	int status = 0;
	for (double end = clock_now() + limit_s; waitpid(hook, &status, WNOHANG) == 0;) {
		struct timespec left = clock_timespec(fmax(0, end - clock_now()));
		if (sigtimedwait(&child, NULL, &left) >= 0 || errno != EAGAIN)
			continue;
		kill(-hook, SIGKILL);
		dprintf(STDERR_FILENO,
			"lockwatch: the hook was killed after %s; --exec-limit allows more\n",
			duration_text(limit_s).text);
		return;
	}
	if (WIFSIGNALED(status))
		dprintf(STDERR_FILENO, "lockwatch: the hook died of signal %d\n", WTERMSIG(status));
	else if (WEXITSTATUS(status))
		dprintf(STDERR_FILENO, "lockwatch: the hook failed with status %d\n",
			WEXITSTATUS(status));
}

static _Noreturn void keep(const struct hooks *hooks, const struct hook_variable *variables)
{
	setsid();
	prctl(PR_SET_CHILD_SUBREAPER, 1UL);
	pid_t hook = fork();
	if (hook == 0)
		become_hook(hooks->command, variables);
	if (hook < 0) {
		dprintf(STDERR_FILENO, "lockwatch: cannot start the hook: %s\n", strerror(errno));
	} else {
		setpgid(hook, hook);
		await_hook(hook, hooks->limit_s);
	}
	// This tells our parent that the hook is over, and frees whoever reads our output.
	pid_list descriptors = {0};
	host_list(&live_host, &descriptors, "/proc/self/fd");
	close(STDIN_FILENO);
	vec_each (fd, &descriptors)
		close(*fd);
	while (wait(NULL) > 0)
		;
	_exit(0);
}

static bool has_ended(int pipe_end, double deadline)
{
	struct timespec left = clock_timespec(fmax(0, deadline - clock_now()));
	return ppoll(&(struct pollfd){.fd = pipe_end, .events = POLLIN}, 1, &left, NULL) > 0;
}

bool hooks_forget_ended(struct hooks *hooks)
{
	bool any = hooks->running.count > 0;
	for (size_t i = hooks->running.count; i-- > 0;) {
		if (has_ended(hooks->running.at[i], 0)) {
			close(hooks->running.at[i]);
			hooks->running.at[i] = hooks->running.at[--hooks->running.count];
		}
	}
	return any;
}

struct error *hooks_start(struct hooks *hooks, const struct hook_variable *variables,
			  pid_t *ret_keeper)
{
	hooks_forget_ended(hooks);
	if (hooks->running.count >= MAX_RUNNING)
		return error_create(0, "the hook is skipped: %d are running; lower --exec-limit",
				    MAX_RUNNING);
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_create(errno, "cannot start the hook: %s; check ulimit -n",
				    strerror(errno));
	*ret_keeper = fork();
	int code = errno;
	if (*ret_keeper == 0)
		keep(hooks, variables);
	close(ends[1]);
	vec_push(&hooks->running, ends[0]);
	if (*ret_keeper < 0)
		return error_create(code, "cannot start the hook: %s; check ulimit -u and pids.max",
				    strerror(code));
	return NULL;
}

void hooks_finish(struct hooks *hooks)
{
	double deadline = clock_now() + hooks->limit_s + SLACK_S;
	vec_each (pipe_end, &hooks->running) {
		has_ended(*pipe_end, deadline);
		close(*pipe_end);
	}
	vec_free(&hooks->running);
}
