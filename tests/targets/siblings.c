/*
 * Many processes with the same libraries. Each child reports itself as "child", once its main
 * thread is in SLEEPER, holding a mutex that another thread wants.
 *
 *   COUNT            that many forks
 *   COUNT PROGRAM... that many children, which run the programs in turn, with no arguments
 */
#include "target.h"

#ifndef SLEEPER
#define SLEEPER sleep_in_child
#endif

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void wait_for_main(void *unused)
{
	(void)unused;
	MUST(pthread_mutex_lock(&held));
}

FRAME static void SLEEPER(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	MUST(pthread_mutex_lock(&held));
	spawn("waiter", wait_for_main, NULL);
	report_thread("child");
	sleep_forever();
}

int main(int argc, char **argv)
{
	if (argc == 1)
		SLEEPER();
	target_init();
	for (int i = 0; i < number_arg(argv[1], 0); i++) {
		say("spawn child");
		pid_t pid = fork();
		MUST(pid < 0);
		if (!pid && argc == 2)
			SLEEPER();
		if (!pid) {
			char *program = argv[2 + i % (argc - 2)];
			MUST(execl(program, program, (char *)NULL));
		}
	}
	serve(NULL);
}
