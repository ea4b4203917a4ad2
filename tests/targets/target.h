/*
 * Shared by the test targets, in C and C++. A target reports the truth about itself on stdout,
 * one fact a line, then says "ready". tests/harness/process.py is the other end.
 *
 *   thread ROLE TID      lock NAME ADDRESS      line NAME NUMBER      busy TID      skip REASON
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A function that keeps its own frame and name at any optimisation level. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* Ends the target unless a call that returns 0 on success did so. */
#define MUST(call) must_be_zero((call), #call)

/* Reports the source line of a call, then makes it. Keep it on one line. */
#define AT(name, call) (say("line %s %d", name, __LINE__), (call))

static inline void must_be_zero(long result, const char *call)
{
	if (result) {
		fprintf(stderr, "%s returned %ld (errno: %s)\n", call, result, strerror(errno));
		_exit(1);
	}
}

/* One write and no stdio lock, so that reporting never shows up as contention. */
__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...)
{
	char line[512];
	va_list args;
	va_start(args, format);
	vsnprintf(line, sizeof(line) - 1, format, args);
	va_end(args);
	size_t length = strlen(line);
	line[length++] = '\n';
	MUST(write(STDOUT_FILENO, line, length) != (ssize_t)length);
}

static inline int own_tid(void)
{
	return (int)syscall(SYS_gettid);
}

/* Reports the calling thread's role, and takes it as the thread's name. */
static inline void report_thread(const char *role)
{
	prctl(PR_SET_NAME, role);
	say("thread %s %d", role, own_tid());
}

static inline void report_lock(const char *name, const volatile void *address)
{
	say("lock %s %#lx", name, (unsigned long)address);
}

/* The calling thread never settles, so the harness must not wait for it to park. */
static inline void report_busy(void)
{
	say("busy %d", own_tid());
}

__attribute__((noreturn)) static inline void sleep_forever(void)
{
	for (;;)
		pause();
}

/* A deadline that no test lives to see. */
static inline struct timespec in_an_hour(clockid_t clock)
{
	struct timespec deadline;
	clock_gettime(clock, &deadline);
	deadline.tv_sec += 3600;
	return deadline;
}

struct launch {
	const char *role;
	void (*body)(void *);
	void *arg;
	bool busy;
};

FRAME static void *thread_main(void *arg)
{
	struct launch launch = *(struct launch *)arg;
	free(arg);
	if (launch.busy)
		report_busy();
	report_thread(launch.role);
	launch.body(launch.arg);
	return NULL;
}

static inline pthread_t launch_thread(const char *role, void (*body)(void *), void *arg, bool busy)
{
	struct launch *launch = (struct launch *)malloc(sizeof(*launch));
	MUST(!launch);
	launch->role = role;
	launch->body = body;
	launch->arg = arg;
	launch->busy = busy;
	/* Lets the harness know how many "thread" lines to wait for. */
	say("spawn %s", role);
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, thread_main, launch));
	return thread;
}

/* Starts a thread that will park. Several threads may share a role. */
static inline pthread_t spawn(const char *role, void (*body)(void *), void *arg)
{
	return launch_thread(role, body, arg, false);
}

static inline pthread_t spawn_busy(const char *role, void (*body)(void *), void *arg)
{
	return launch_thread(role, body, arg, true);
}

/* Says "ready", passes each line of stdin to on_command (if any), and exits at end of file. */
__attribute__((noreturn)) static inline void serve(void (*on_command)(const char *))
{
	say("ready");
	for (char line[256]; fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		if (on_command)
			on_command(line);
	}
	_exit(0);
}

struct scenario {
	const char *name;
	void (*set_up)(char **args); /* args: the words after the scenario's name */
};

/* Call first in a main() that does not use run_scenario(). */
static inline void target_init(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for Yama; fails harmlessly without it */
	say("thread main %d", own_tid());
}

/* The whole of main(): sets up the scenario that argv[1] names, then serves. */
static inline int run_scenario(char **argv, const struct scenario *scenarios, size_t count)
{
	target_init();
	for (size_t i = 0; argv[1] && i < count; i++) {
		if (strcmp(argv[1], scenarios[i].name) == 0) {
			scenarios[i].set_up(argv + 2);
			serve(NULL);
		}
	}
	fprintf(stderr, "usage: %s SCENARIO [ARG...], with one of:\n", argv[0]);
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "  %s\n", scenarios[i].name);
	return 2;
}

static inline int number_arg(const char *text, int fallback)
{
	return text ? (int)strtol(text, NULL, 0) : fallback;
}
