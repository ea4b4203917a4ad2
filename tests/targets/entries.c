/* The ways into and out of the kernel, which differ most from one CPU to another. */
#include <elf.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "target.h"

static pthread_mutex_t held_by_main = PTHREAD_MUTEX_INITIALIZER;
static int sockets[2];

FRAME static void in_recv(void)
{
	char byte;
	recv(sockets[0], &byte, 1, 0);
}

FRAME static void in_sleep(void)
{
	sleep(3600);
}

FRAME static void in_poll(void)
{
	poll(&(struct pollfd){.fd = sockets[0], .events = POLLIN}, 1, 3600 * 1000);
}

FRAME static void in_select(void)
{
	select(0, NULL, NULL, NULL, NULL);
}

FRAME static void in_timedlock(void)
{
	struct timespec deadline = in_an_hour(CLOCK_REALTIME);
	pthread_mutex_timedlock(&held_by_main, &deadline);
}

/* syscall() calls nothing, so on some CPUs its return address never reaches the stack. */
FRAME static void in_futex(void)
{
	static int word;
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
}

FRAME static void enter(void *arg)
{
	const char *role = arg;
	if (strcmp(role, "in_recv") == 0)
		in_recv();
	else if (strcmp(role, "in_sleep") == 0)
		in_sleep();
	else if (strcmp(role, "in_poll") == 0)
		in_poll();
	else if (strcmp(role, "in_select") == 0)
		in_select();
	else if (strcmp(role, "in_timedlock") == 0)
		in_timedlock();
	else
		in_futex();
	_exit(1);
}

static void waits(char **args)
{
	(void)args;
	static char *const roles[] = {"in_recv",   "in_sleep",	   "in_poll",
				      "in_select", "in_timedlock", "in_futex"};
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	say("line socket %d", sockets[0]);
	for (size_t i = 0; i < COUNT(roles); i++)
		spawn(roles[i], enter, roles[i]);
}

static atomic_long sent, handled, rounds, eaten, failed;
static bool on_alternate_stack;

static void on_signal(int signal)
{
	(void)signal;
	handled++;
}

/* The signal can arrive only inside the call, so each one must end it. */
FRAME static void await_signals(void *arg)
{
	(void)arg;
	static char memory[128 * 1024];
	if (on_alternate_stack)
		MUST(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof(memory)}, NULL));
	int epoll_fd = epoll_create1(0);
	sigset_t none;
	sigemptyset(&none);
	for (;; rounds++) {
		for (volatile int work = 0; work < 2000; work++)
			;
		long before = handled;
		struct epoll_event event;
		int result = epoll_pwait(epoll_fd, &event, 1, 1, &none);
		eaten += result == 0 && handled != before;
		failed += result != 0 && errno != EINTR;
	}
}

FRAME static void send_signals(void *thread)
{
	for (;; sent++) {
		MUST(pthread_kill(*(pthread_t *)thread, SIGUSR1));
		while (handled == sent)
			usleep(50);
	}
}

FRAME static void wait_for_main(void *mutex)
{
	pthread_mutex_lock(mutex);
}

static void report_signals(const char *command)
{
	say("%s rounds=%ld handled=%ld eaten=%ld failed=%ld", command, (long)rounds, (long)handled,
	    (long)eaten, (long)failed);
}

/* signals plain|alternate */
static void signals(char **args)
{
	static pthread_t receiver;
	on_alternate_stack = strcmp(args[0], "alternate") == 0;
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
	MUST(sigaction(SIGUSR1, &action, NULL));
	sigaddset(&action.sa_mask, SIGUSR1);
	MUST(pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL));
	spawn("waiter", wait_for_main, &held_by_main); /* so that --settle goes on looking */
	receiver = spawn_busy("receiver", await_signals, NULL);
	spawn_busy("sender", send_signals, &receiver);
	serve(report_signals);
}

FRAME static void informed_handler(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info, (void)context;
	sleep_forever();
}

/* Stays in a handler that takes a siginfo, which has interrupted a wait for a mutex. */
static void interrupted(char **args)
{
	(void)args;
	static pthread_t waiter;
	struct sigaction action = {.sa_sigaction = informed_handler,
				   .sa_flags = SA_SIGINFO | SA_RESTART};
	MUST(sigaction(SIGUSR1, &action, NULL));
	waiter = spawn("waiter", wait_for_main, &held_by_main);
	while (((volatile pthread_mutex_t *)&held_by_main)->__data.__lock != 2)
		sched_yield();
	MUST(pthread_kill(waiter, SIGUSR1));
}

/* Few kernels run x32 programs, so a 32-bit one changes its own header to pass for one. */
static void pose_as_x32(char **args)
{
	(void)args;
	Elf32_Ehdr *header = (Elf32_Ehdr *)(getauxval(AT_PHDR) & ~(uintptr_t)4095);
	MUST(mprotect(header, sizeof(*header), PROT_READ | PROT_WRITE | PROT_EXEC));
	header->e_machine = EM_X86_64;
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"waits", waits},
						    {"signals", signals},
						    {"interrupted", interrupted},
						    {"x32", pose_as_x32}};
	pthread_mutex_lock(&held_by_main);
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
