/* Waits that cross from one process to another. A child reports itself as "thread ROLE PID". */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "target.h"

enum { LOCK_OFFSET = 0x40, PAGE = 4096 };

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static char flood[1 << 18];

static bool is(const char *word, const char *name)
{
	return word && strcmp(word, name) == 0;
}

/* Returns 0 in the child. */
static pid_t fork_as(const char *role)
{
	say("spawn %s", role);
	pid_t pid = fork();
	MUST(pid < 0);
	if (!pid) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		report_thread(role);
	}
	return pid;
}

static void idle(void *arg)
{
	(void)arg;
	sleep_forever();
}

static void wait_for(pid_t child, const char *how)
{
	siginfo_t info;
	say("ready");
	if (is(how, "any"))
		wait(NULL);
	else if (is(how, "group"))
		waitpid(0, NULL, 0);
	else if (is(how, "waitid"))
		waitid(P_PID, (id_t)child, &info, WEXITED);
	else if (is(how, "pidfd"))
		waitid((idtype_t)3, (id_t)syscall(SYS_pidfd_open, child, 0), &info, WEXITED);
	else
		waitpid(child, NULL, 0);
	_exit(1);
}

/* Waits for the child before reading its output. args: how, then who else is there. */
static void unread(char **args)
{
	if (is(args[1], "fifo")) {
		MUST(mkfifo(args[2], 0600));
		ends[0] = open(args[2], O_RDONLY | O_NONBLOCK);
		ends[1] = open(args[2], O_WRONLY);
	} else {
		MUST(pipe(ends));
	}
	pid_t child = fork_as("child");
	if (!child) {
		close(ends[0]);
		_exit(write(ends[1], flood, sizeof(flood)) < 0);
	}
	close(ends[1]);
	if (is(args[1], "thread"))
		spawn("other", idle, NULL);
	if (is(args[1], "sibling") && !fork_as("other")) {
		close(ends[0]);
		sleep_forever();
	}
	if (is(args[1], "daemon")) {
		pid_t middle = fork();
		if (!middle && !fork_as("other"))
			sleep_forever();
		if (!middle)
			_exit(0);
		waitpid(middle, NULL, 0);
	}
	wait_for(child, args[0]);
}

static void on_signal(int number)
{
	if (write(ends[1], &number, 1) != 1)
		_exit(1);
}

static void own_end(char **args)
{
	MUST(pipe(ends));
	if (is(args[0], "handler"))
		signal(SIGUSR1, on_signal);
	say("ready");
	_exit(read(ends[0], flood, 1) < 0);
}

FRAME static void log_line(void *arg)
{
	(void)arg;
	pthread_mutex_lock(&log_mutex);
	_exit(write(ends[1], flood, sizeof(flood)) < 0);
}

static void logger(char **args)
{
	MUST(pipe(ends));
	if (!fork_as("reader")) {
		close(ends[1]);
		while (is(args[0], "busy"))
			continue;
		sleep_forever();
	}
	close(ends[0]);
	for (int i = 0; i < 5; i++)
		spawn("logger", log_line, NULL);
}

static pthread_mutex_t *map_lock(const char *path, bool create)
{
	int fd = open(path, O_RDWR | O_CREAT, 0600);
	MUST(fd < 0 || ftruncate(fd, PAGE));
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	MUST(page == MAP_FAILED || close(fd));
	pthread_mutex_t *locks = (pthread_mutex_t *)(page + LOCK_OFFSET);
	pthread_mutexattr_t shared;
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	for (int i = 0; create && i < 2; i++)
		pthread_mutex_init(&locks[i], &shared);
	return locks;
}

/* args: the file, "create" or "open", the first lock. Takes the other when told to. */
static void shared(char **args)
{
	pthread_mutex_t *locks = map_lock(args[0], is(args[1], "create"));
	int first = number_arg(args[2], 0);
	pthread_mutex_lock(&locks[first]);
	say("ready");
	if (read(STDIN_FILENO, flood, 64) > 0)
		pthread_mutex_lock(&locks[!first]);
	_exit(0);
}

static bool take_file(int fd, const char *style, bool exclusive, int start, int length)
{
	struct flock range = {
		.l_type = exclusive ? F_WRLCK : F_RDLCK, .l_start = start, .l_len = length};
	if (is(style, "flock"))
		return flock(fd, exclusive ? LOCK_EX : LOCK_SH) == 0;
	return fcntl(fd, is(style, "POSIX") ? F_SETLKW : F_OFD_SETLKW, &range) == 0;
}

/* Obeys lines "PATH STYLE r|w START LENGTH", and answers "locked FD". A path is opened once. */
static void lock_command(const char *line)
{
	static char opened[256];
	static int fd;
	char path[256], style[8], mode[2], start[16], length[16];
	MUST(sscanf(line, "%255s %7s %1s %15s %15s", path, style, mode, start, length) != 5);
	if (!is(path, opened))
		fd = open(path, O_RDWR | O_CREAT, 0600);
	memcpy(opened, path, sizeof(path));
	MUST(!take_file(fd, style, is(mode, "w"), number_arg(start, 0), number_arg(length, 0)));
	say("locked %d", fd);
}

static void locker(char **args)
{
	(void)args;
	serve(lock_command);
}

/* The process that takes the lock exits, and its child keeps the descriptor. */
static void inherited(char **args)
{
	pid_t taker = fork_as("taker");
	if (!taker) {
		MUST(dup2(open(args[0], O_RDWR | O_CREAT, 0600), 9) != 9 || close(3));
		MUST(!take_file(9, args[1], true, 0, 0));
		if (!fork_as("daemon"))
			sleep_forever();
		_exit(0);
	}
	waitpid(taker, NULL, 0);
	say("ready");
	take_file(open(args[0], O_RDWR), args[1], true, 0, 0);
}

static int read_before_exec(void *arg)
{
	(void)arg;
	report_thread("child");
	return (int)read(ends[0], flood, 1);
}

static void vforked(char **args)
{
	(void)args;
	static _Alignas(16) char stack[1 << 16];
	MUST(pipe(ends));
	say("spawn child");
	say("ready");
	clone(read_before_exec, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

/* Correct, and never at rest: a request and its answer, then output read before the wait. */
static void churn(char **args)
{
	say("ready");
	for (int back[2];;) {
		MUST(pipe(ends) || pipe(back));
		pid_t child = fork();
		close(child ? ends[0] : ends[1]);
		close(child ? back[1] : back[0]);
		for (int i = number_arg(args[0], 1); child && i > 0; i--)
			MUST(write(ends[1], flood, 1) != 1 || read(back[0], flood, 1) != 1);
		while (!child && read(ends[0], flood, 1) == 1)
			MUST(write(back[1], flood, 1) != 1);
		if (!child)
			_exit(write(back[1], flood, sizeof(flood)) < 0);
		close(ends[1]);
		while (read(back[0], flood, PAGE) > 0)
			continue;
		close(back[0]);
		waitpid(child, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"unread", unread}, {"own-end", own_end}, {"logger", logger},
		{"shared", shared}, {"locker", locker},	  {"inherited", inherited},
		{"vfork", vforked}, {"churn", churn},
	};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
