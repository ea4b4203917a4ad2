/*
 * A parent and a child that wait for each other: alarms WAIT SIGNAL FILE.
 * WAIT is the parent's: child, read, write or flock. SIGNAL is what it has set up before.
 */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "target.h"

static void on_signal(int signal)
{
	(void)signal;
}

static void catch (int signal, int flags)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
	MUST(sigaction(signal, &action, NULL));
}

static void block(int signal)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signal);
	MUST(sigprocmask(SIG_BLOCK, &set, NULL));
}

static void set_timer(clockid_t clock, int notify, int signal)
{
	if (access("/proc/self/timers", R_OK) != 0)
		say("skip this kernel does not list timers");
	struct sigevent event = {.sigev_notify = notify, .sigev_signo = signal};
	struct itimerspec when = {.it_value.tv_sec = 3600};
	timer_t timer;
	MUST(timer_create(clock, &event, &timer));
	MUST(timer_settime(timer, 0, &when, NULL));
}

static void set_up_signal(const char *how)
{
	if (strstr(how, "alarm")) {
		catch (SIGALRM, 0);
		alarm(3600);
	}
	if (strstr(how, "timer")) {
		catch (SIGUSR1, 0);
		set_timer(strstr(how, "cpu") ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC,
			  strstr(how, "silent") ? SIGEV_NONE : SIGEV_SIGNAL, SIGUSR1);
	}
	if (strstr(how, "profiler")) {
		catch (SIGPROF, SA_RESTART);
		set_timer(CLOCK_MONOTONIC, SIGEV_SIGNAL, SIGPROF);
	}
	if (strstr(how, "blocked")) {
		block(SIGALRM);
		block(SIGUSR1);
	}
}

int main(int argc, char **argv)
{
	static char bytes[1 << 20];
	int down[2], up[2];
	MUST(argc != 4);
	target_init();
	MUST(pipe(down) || pipe(up));
	bool writes = strcmp(argv[1], "write") == 0;
	int file = open(argv[3], O_RDWR | O_CREAT, 0600);
	MUST(flock(file, LOCK_EX));
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		close(down[1]);
		close(up[0]);
		_exit(writes ? write(up[1], bytes, sizeof(bytes)) < 0
			     : read(down[0], bytes, 2) < 0);
	}
	close(down[0]);
	close(up[1]);
	close(file);
	set_up_signal(argv[2]);
	say("child %d", child);
	if (writes)
		return write(down[1], bytes, sizeof(bytes)) < 0;
	if (strcmp(argv[1], "read") == 0)
		return read(up[0], bytes, 2) < 0;
	if (strcmp(argv[1], "flock") == 0)
		return flock(open(argv[3], O_RDWR), LOCK_EX);
	return waitpid(child, NULL, 0) < 0;
}
