// Counts SIGINT, SIGTERM and SIGHUP, in a log. SIGUSR2 ends it, with status 40 plus the count.
// usage: signal_counter LOG [own-group]
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGUSR2);
	sigprocmask(SIG_BLOCK, &set, NULL);
	FILE *log = fopen(argv[1], "a");
	if (!log || (argc > 2 && setpgid(0, 0) != 0))
		return 1;
	setlinebuf(log);
	fprintf(log, "%d %d\n", getpid(), getppid());

	int count = 0;
	for (int number; (number = sigwaitinfo(&set, NULL)) != SIGUSR2;)
		count += number > 0 && fprintf(log, "%d\n", number) > 0;
	sigdelset(&set, SIGUSR2);
	while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0)
		count++;
	return 40 + count;
}
