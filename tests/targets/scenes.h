/* Lets a scenario set its threads up one after another. */
#pragma once

#include <fcntl.h>
#include <sched.h>

#include "target.h"

static sem_t arrivals;
static volatile int last_arrival;

static inline bool is(const char *text, const char *word)
{
	return text && strcmp(text, word) == 0;
}

static inline void scenes_init(void)
{
	MUST(sem_init(&arrivals, 0, 0));
}

/* Tells the thread that sets the scene that this one is in place. Safe in a signal handler. */
static inline void arrive(void)
{
	last_arrival = own_tid();
	sem_post(&arrivals);
}

__attribute__((noreturn)) static inline void arrive_and_sleep(void)
{
	arrive();
	sleep_forever();
}

static inline void await_arrival(void)
{
	while (sem_wait(&arrivals))
		;
}

static inline pthread_t spawn_and_await(const char *role, void (*body)(void *), void *arg)
{
	pthread_t thread = spawn(role, body, arg);
	await_arrival();
	return thread;
}

/* Takes none of libc's locks, since the sleeper may have them. */
static inline bool last_arrival_sleeps(void)
{
	char text[256];
	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", last_arrival);
	int fd = open(text, O_RDONLY);
	ssize_t length = read(fd, text, sizeof(text) - 1);
	close(fd);
	MUST(length <= 0);
	text[length] = '\0';
	return strstr(text, ") S ");
}

/* Stays runnable: in a nap, the harness would take the caller for parked and the scene for set. */
static inline void await_sleep(void)
{
	while (!last_arrival_sleeps())
		sched_yield();
}

/* True if the last thread to arrive does so again, and false if it falls asleep instead. */
static inline bool await_arrival_or_sleep(void)
{
	for (; sem_trywait(&arrivals); usleep(200))
		if (last_arrival_sleeps())
			return false;
	return true;
}
