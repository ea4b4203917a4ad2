#include "cli/launch.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "cli/run.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNALLED = 128 };
// A command that is already on its way out needs no announcement.
static const double GRACE_S = 0.5;
// timeout(1) and systemd signal us first, and the others a moment later.
static const double SPREAD_S = 0.1;
static const double QUIET_CHECK_S = 1;

// No signal was pending then, so what the witness got earlier was not also sent to us.
static double quiet_at;

static struct {
	sigset_t mask, ignored;
	struct rlimit files;
} inherited;

void launch_note_inheritance(void)
{
	sigprocmask(SIG_SETMASK, NULL, &inherited.mask);
	sigemptyset(&inherited.ignored);
	struct sigaction action;
	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			sigaddset(&inherited.ignored, number);
	getrlimit(RLIMIT_NOFILE, &inherited.files);
}

static _Noreturn void become_command(char *const *argv, int gate)
{
	char go;
	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(STATUS_ERROR);
	for (int number = 1; number < NSIG; number++)
		signal(number, sigismember(&inherited.ignored, number) == 1 ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
	setrlimit(RLIMIT_NOFILE, &inherited.files);
	execvp(argv[0], argv);
	int code = errno;
	send(gate, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(STATUS_NOT_FOUND);
}

struct error *launch_prepare(char *const *argv, struct launch *ret)
{
	struct error *error = command_check_proc(); // or the command would run on unwatched
	if (error)
		return error;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return error_create(errno, "cannot start '%s': %s; check ulimit -n", argv[0],
				    strerror(errno));
	signal(SIGCHLD, SIG_DFL); // were it ignored, the exit status would be thrown away
	pid_t pid = fork();
	int code = errno;
	if (pid == 0) {
		close(ends[0]);
		become_command(argv, ends[1]);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_create(code, "cannot start '%s': %s; check ulimit -u and pids.max",
				    argv[0], strerror(code));
	}
	*ret = (struct launch){.name = argv[0], .pid = pid, .gate = ends[0]};
	code = witness_start(argv, &ret->witness);
	return code ? error_create(code,
				   "cannot start '%s': %s; check ulimit -n, ulimit -u and pids.max",
				   argv[0], strerror(code))
		    : NULL;
}

struct error *launch_release(struct launch *launch)
{
	AUTO_CLOSE int gate = launch->gate;
	launch->gate = -1;
	int code;
	if (send(gate, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(gate, &code, sizeof(code))) != sizeof(code))
		return NULL;
	launch->failure = code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	const char *cure = "check that it is a program that you may run";
	if (code == ENOENT && access(launch->name, F_OK) != 0)
		cure = "check its name and PATH";
	else if (code == ENOENT)
		cure = strchr(launch->name, '/') ? "its interpreter is missing"
						 : "put ./ before the name of a program here";
	return error_create(code, "cannot run '%s': %s; %s", launch->name, strerror(code), cure);
}

static sigset_t held_signals(const struct launch *launch)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	if (!sigismember(&inherited.ignored, SIGHUP)) // as under nohup
		sigaddset(&set, SIGHUP);
	if (launch->own_signal)
		sigaddset(&set, launch->own_signal);
	if (launch->pid) {
		sigaddset(&set, SIGQUIT);
		sigaddset(&set, SIGUSR1);
		sigaddset(&set, SIGUSR2);
	}
	return set;
}

void launch_hold_signals(const struct launch *launch)
{
	sigset_t set = held_signals(launch);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

// Passes a signal on, unless the command has it already. Repeats within SPREAD_S count as one.
static void pass_on(const struct launch *launch, const siginfo_t *info)
{
	bool in_our_group = getpgid(launch->pid) == getpgrp();
	clock_sleep_until(clock_now() + SPREAD_S);
	// Ours first: one that comes between these two steps is then still pending for us.
	sigset_t same;
	sigemptyset(&same);
	sigaddset(&same, info->si_signo);
	while (sigtimedwait(&same, NULL, &(struct timespec){0}) > 0)
		;
	bool witnessed = witness_ask(&launch->witness, info->si_signo) > quiet_at - SPREAD_S;
	if (!(witnessed && in_our_group) && info->si_pid != launch->pid)
		kill(launch->pid, info->si_signo);
}

void launch_pass_on(const struct launch *launch, const siginfo_t *info)
{
	if (launch->pid && info->si_signo && info->si_signo != SIGCHLD &&
	    info->si_signo != launch->own_signal)
		pass_on(launch, info);
}

static siginfo_t await_signal(const sigset_t *set, double deadline)
{
	siginfo_t info;
	for (;;) {
		double now = clock_now(), until = fmax(now, fmin(deadline, now + QUIET_CHECK_S));
		struct timespec left = clock_timespec(until - now);
		if (sigtimedwait(set, &info, &left) > 0)
			return info;
		if (errno == EINTR)
			continue;
		quiet_at = until;
		if (until >= deadline)
			return (siginfo_t){0};
	}
}

// Returns the signal that came, or 0 at the deadline.
static int relay_signal(const struct launch *launch, const sigset_t *set, double deadline)
{
	siginfo_t info = await_signal(set, deadline);
	launch_pass_on(launch, &info);
	return info.si_signo;
}

bool launch_await(const struct launch *launch, double deadline)
{
	sigset_t set = held_signals(launch);
	for (int number; (number = relay_signal(launch, &set, deadline));)
		if (number == SIGINT || number == SIGTERM || number == SIGHUP)
			return false;
	return true;
}

static sigset_t hold_with_children(const struct launch *launch)
{
	sigset_t set = held_signals(launch);
	sigaddset(&set, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	return set;
}

siginfo_t launch_next_signal(const struct launch *launch, double deadline)
{
	sigset_t set = hold_with_children(launch);
	return await_signal(&set, deadline);
}

// The command's status as a shell gives it, or -1 if it is still there at the deadline.
static int await_exit(const struct launch *launch, double deadline)
{
	sigset_t set = hold_with_children(launch);
	do {
		siginfo_t info = {0};
		if (waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WNOHANG) != 0)
			return STATUS_ERROR;
		if (info.si_pid)
			return info.si_status + (info.si_code == CLD_EXITED ? 0 : STATUS_SIGNALLED);
	} while (relay_signal(launch, &set, deadline));
	return -1;
}

void launch_end_in_handler(const struct launch *launch, int number)
{
	sigset_t set = held_signals(launch);
	if (!sigismember(&set, number))
		return;
	pass_on(launch, &(siginfo_t){.si_signo = number});
	int status = await_exit(launch, INFINITY);
	witness_finish(&launch->witness);
	_exit(status);
}

int launch_finish(struct launch *launch, int status, bool hung)
{
	if (!launch->pid)
		return status;
	if (launch->gate >= 0)
		shutdown(launch->gate, SHUT_RDWR);
	close_descriptor(&launch->gate);
	int own = await_exit(launch, clock_now() + GRACE_S);
	if (own < 0) {
		command_say("%s (pid %d) %s", launch->name, launch->pid,
			    hung ? "is hung, and is left for you to examine or kill"
				 : "runs on unwatched; waiting for it to end");
		own = hung ? status : await_exit(launch, INFINITY);
	}
	witness_finish(&launch->witness);
	return launch->failure ?: status == STATUS_OK ? own : status;
}
