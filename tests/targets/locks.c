/* One holder and two waiters, for each kind of thing that glibc can wait on. */
#include "target.h"

enum { FUTEX_WAIT_PRIVATE = 128 }; /* musl-gcc sees no kernel headers */

/* A scenario that needs what this libc lacks fails. The calls that take a clock came in glibc 2.30.
 */
#if !defined(__GLIBC__) || __GLIBC_MINOR__ < 30
#define IF_CLOCKED(call) ((void)steady, say("skip this libc has no waits that take a clock"), 1)
#else
#define IF_CLOCKED(call) (call)
#endif
#ifndef __GLIBC__
#define PTHREAD_MUTEX_ADAPTIVE_NP (-1)
#define pthread_rwlockattr_setkind_np(attr, kind) ENOSYS
#define pthread_mutexattr_setprioceiling(attr, ceiling) ENOSYS
#endif

static pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t the_condvar = PTHREAD_COND_INITIALIZER;
static sem_t the_semaphore;
static int the_futex[16];

static sem_t held;
static const char *call; /* "plain", "timed" or "clock": the variant that waiters use */
static int holds = 1;

static bool is(const char *text, const char *word)
{
	return text && strcmp(text, word) == 0;
}

/* Makes whichever of a call's three variants the test asked for. */
#define WAIT(plain, timed, clocked, ...)                                                  \
	do {                                                                              \
		struct timespec wall = in_an_hour(CLOCK_REALTIME);                        \
		struct timespec steady = in_an_hour(CLOCK_MONOTONIC);                     \
		if (is(call, "timed"))                                                    \
			MUST(timed(__VA_ARGS__, &wall));                                  \
		else if (is(call, "clock"))                                               \
			MUST(IF_CLOCKED(clocked(__VA_ARGS__, CLOCK_MONOTONIC, &steady))); \
		else                                                                      \
			MUST(plain(__VA_ARGS__));                                         \
	} while (0)

FRAME static void take_mutex(void *mutex)
{
	WAIT(pthread_mutex_lock, pthread_mutex_timedlock, pthread_mutex_clocklock, mutex);
}

FRAME static void take_write(void *rwlock)
{
	WAIT(pthread_rwlock_wrlock, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock, rwlock);
}

FRAME static void take_read(void *rwlock)
{
	WAIT(pthread_rwlock_rdlock, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock, rwlock);
}

FRAME static void await_condvar(void *condvar)
{
	pthread_mutex_lock(&the_mutex);
	for (;;)
		WAIT(pthread_cond_wait, pthread_cond_timedwait, pthread_cond_clockwait, condvar,
		     &the_mutex);
}

FRAME static void await_semaphore(void *semaphore)
{
	WAIT(sem_wait, sem_timedwait, sem_clockwait, semaphore);
}

FRAME static void await_futex(void *word)
{
	for (;;)
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, *(int *)word, NULL);
}

static void (*holder_takes)(void *);

FRAME static void hold(void *lock)
{
	for (int i = 0; i < holds; i++)
		holder_takes(lock);
	sem_post(&held);
	sleep_forever();
}

static void start_holder(void (*take)(void *), void *lock)
{
	holder_takes = take;
	MUST(sem_init(&held, 0, 0));
	spawn("holder", hold, lock);
	MUST(sem_wait(&held));
}

static void start_waiters(const char *name, void (*wait)(void *), void *lock)
{
	report_lock(name, lock);
	spawn("waiter", wait, lock);
	spawn("waiter", wait, lock);
}

/* Only real-time threads can take a priority-protected mutex. New threads inherit the policy. */
static void become_real_time(void)
{
	struct sched_param priority = {.sched_priority = 1};
	if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority))
		say("skip this user may not use SCHED_FIFO");
}

static void set_trait(pthread_mutexattr_t *attr, const char *trait)
{
	if (is(trait, "recursive")) {
		MUST(pthread_mutexattr_settype(attr, PTHREAD_MUTEX_RECURSIVE));
		holds = 3;
	} else if (is(trait, "errorcheck")) {
		MUST(pthread_mutexattr_settype(attr, PTHREAD_MUTEX_ERRORCHECK));
	} else if (is(trait, "adaptive")) {
		MUST(pthread_mutexattr_settype(attr, PTHREAD_MUTEX_ADAPTIVE_NP));
	} else if (is(trait, "robust")) {
		MUST(pthread_mutexattr_setrobust(attr, PTHREAD_MUTEX_ROBUST));
	} else if (is(trait, "shared")) {
		MUST(pthread_mutexattr_setpshared(attr, PTHREAD_PROCESS_SHARED));
	} else if (is(trait, "pi")) {
		MUST(pthread_mutexattr_setprotocol(attr, PTHREAD_PRIO_INHERIT));
	} else if (is(trait, "pp")) {
		become_real_time();
		MUST(pthread_mutexattr_setprotocol(attr, PTHREAD_PRIO_PROTECT));
		MUST(pthread_mutexattr_setprioceiling(attr, 2));
	} else if (is(trait, "normal")) {
		MUST(pthread_mutexattr_settype(attr, PTHREAD_MUTEX_NORMAL));
	} else {
		MUST(!is(trait, "default"));
	}
}

/* mutex CALL TRAIT... */
static void mutex(char **args)
{
	pthread_mutexattr_t attr;
	MUST(pthread_mutexattr_init(&attr));
	call = *args++;
	for (; *args; args++)
		set_trait(&attr, *args);
	MUST(pthread_mutex_init(&the_mutex, &attr));
	start_holder(take_mutex, &the_mutex);
	start_waiters("the_mutex", take_mutex, &the_mutex);
}

/* rwlock CALL HOLDER WAITERS [prefer-writers], where the middle two are "read" or "write" */
static void rwlock(char **args)
{
	pthread_rwlockattr_t attr;
	MUST(pthread_rwlockattr_init(&attr));
	if (args[3])
		MUST(pthread_rwlockattr_setkind_np(&attr,
						   PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP));
	MUST(pthread_rwlock_init(&the_rwlock, &attr));
	call = args[0];
	start_holder(is(args[1], "read") ? take_read : take_write, &the_rwlock);
	start_waiters("the_rwlock", is(args[2], "read") ? take_read : take_write, &the_rwlock);
}

static void condvar(char **args)
{
	call = args[0];
	start_waiters("the_condvar", await_condvar, &the_condvar);
}

static void semaphore(char **args)
{
	call = args[0];
	MUST(sem_init(&the_semaphore, 0, 0));
	start_waiters("the_semaphore", await_semaphore, &the_semaphore);
}

/* futex VALUE: a hand-made wait on a word that has unrelated data after it. */
static void futex(char **args)
{
	the_futex[0] = number_arg(args[0], 0);
	start_waiters("the_futex", await_futex, the_futex);
}

/* The same, on memory that looks just like a mutex that main holds. */
static void lookalike(char **args)
{
	(void)args;
	the_futex[0] = 2;
	the_futex[2] = own_tid();
	the_futex[3] = 1;
	start_waiters("the_futex", await_futex, the_futex);
}

FRAME static void write_then_lock(void *both_hold)
{
	take_write(&the_rwlock);
	pthread_barrier_wait(both_hold);
	take_mutex(&the_mutex);
}

FRAME static void lock_then_read(void *both_hold)
{
	take_mutex(&the_mutex);
	pthread_barrier_wait(both_hold);
	take_read(&the_rwlock);
}

static void mixed_cycle(char **args)
{
	(void)args;
	static pthread_barrier_t both_hold;
	MUST(pthread_barrier_init(&both_hold, NULL, 2));
	spawn("member", write_then_lock, &both_hold);
	spawn("member", lock_then_read, &both_hold);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"mutex", mutex},
		{"rwlock", rwlock},
		{"condvar", condvar},
		{"semaphore", semaphore},
		{"futex", futex},
		{"lookalike", lookalike},
		{"mixed-cycle", mixed_cycle},
	};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
