#include "cli/witness.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static const char NAME[] = "signal-witness";
static const struct timeval PATIENCE = {.tv_sec = 5};

static volatile double got_at[NSIG];

static void note(int number)
{
	got_at[number] = clock_now();
}

// A signal that was sent before a question is handled before read() returns the question.
static _Noreturn void testify(char *const *command, int socket)
{
	for (int number = 1; number < NSIG; number++) {
		got_at[number] = -INFINITY;
		sigaction(number, &(struct sigaction){.sa_handler = note}, NULL);
	}
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	// pkill must not take it for lockwatch. The command's words stay, so that -f finds both.
	prctl(PR_SET_NAME, NAME);
	size_t room = (size_t)(command[0] - program_invocation_name);
	memset(program_invocation_name, 0, room);
	snprintf(program_invocation_name, room, "%s", NAME);

	for (unsigned char number; TEMP_FAILURE_RETRY(read(socket, &number, 1)) == 1;) {
		double at = got_at[number];
		got_at[number] = -INFINITY;
		send(socket, &at, sizeof(at), MSG_NOSIGNAL);
	}
	_exit(0);
}

int witness_start(char *const *command, struct witness *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return errno;
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &PATIENCE, sizeof(PATIENCE));
	sigset_t all, before; // it must not die of one that comes before it has had a turn
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	*ret = (struct witness){fork(), ends[0]};
	int code = ret->pid < 0 ? errno : 0;
	if (ret->pid <= 0)
		close(ends[0]);
	if (ret->pid == 0)
		testify(command, ends[1]);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	// Until it answers it bears our name, and a pkill meant for us would reach it too.
	if (!code)
		witness_ask(ret, SIGTERM);
	return code;
}

double witness_ask(const struct witness *witness, int number)
{
	double at;
	if (send(witness->socket, &(unsigned char){(unsigned char)number}, 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(witness->socket, &at, sizeof(at))) == sizeof(at))
		return at;
	shutdown(witness->socket, SHUT_RDWR); // or a late answer would pass for the next one
	return -INFINITY;
}

void witness_finish(const struct witness *witness)
{
	if (witness->pid <= 0)
		return;
	shutdown(witness->socket, SHUT_RDWR);
	close(witness->socket);
	waitpid(witness->pid, NULL, WUNTRACED);
}
