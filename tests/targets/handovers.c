/*
 * A default mutex that one thread locks and another unlocks, which glibc allows.
 * Usage: handovers SCENARIO [MILLISECONDS before each unlock]
 */
#include <ucontext.h>

#include "target.h"

static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;
static sem_t taken;
static struct timespec delay;
static volatile bool finished;

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		;
}

FRAME static void take_again_and_again(void *unused)
{
	(void)unused;
	while (!finished) {
		pthread_mutex_lock(&baton);
		sem_post(&taken);
	}
}

FRAME static void release_each_time(void *unused)
{
	(void)unused;
	while (!finished) {
		await(&taken);
		nanosleep(&delay, NULL);
		pthread_mutex_unlock(&baton);
	}
}

/* The taker comes back for it, and so waits for a mutex that names it as the owner. */
static void returning(char **args)
{
	(void)args;
	spawn_busy("waiter", take_again_and_again, NULL);
	spawn_busy("releaser", release_each_time, NULL);
}

FRAME static void *take_and_exit(void *unused)
{
	pthread_mutex_lock(&baton);
	return unused;
}

static void leave_it_locked(void)
{
	pthread_t taker;
	MUST(pthread_create(&taker, NULL, take_and_exit, NULL));
	MUST(pthread_join(taker, NULL));
}

FRAME static void release_for_the_departed(void *unused)
{
	(void)unused;
	while (!finished) {
		leave_it_locked();
		sem_post(&taken);
		nanosleep(&delay, NULL);
		pthread_mutex_unlock(&baton);
	}
}

FRAME static void visit_when_taken(void *unused)
{
	(void)unused;
	while (!finished) {
		await(&taken);
		pthread_mutex_lock(&baton);
		pthread_mutex_unlock(&baton);
	}
}

/* The taker exits, so the mutex names an owner that is gone. */
static void exiting(char **args)
{
	(void)args;
	spawn_busy("waiter", visit_when_taken, NULL);
	spawn_busy("releaser", release_for_the_departed, NULL);
}

/* Each coroutine locks on one thread and unlocks on another, while the first starts the next. */

static struct coroutine {
	ucontext_t context, *scheduler;
	char stack[1 << 16];
} coroutines[3];

FRAME static void lock_across_a_switch(int index)
{
	for (struct coroutine *self = &coroutines[index];;) {
		pthread_mutex_lock(&baton);
		MUST(swapcontext(&self->context, self->scheduler));
		pthread_mutex_unlock(&baton);
		MUST(swapcontext(&self->context, self->scheduler));
	}
}

static void resume(size_t turn)
{
	static _Thread_local ucontext_t here;
	struct coroutine *coroutine = &coroutines[turn % COUNT(coroutines)];
	coroutine->scheduler = &here;
	MUST(swapcontext(&here, &coroutine->context));
}

FRAME static void run_first_halves(void *unused)
{
	(void)unused;
	for (size_t turn = 0; !finished; turn++) {
		resume(turn);
		sem_post(&taken);
	}
}

FRAME static void run_second_halves(void *unused)
{
	(void)unused;
	for (size_t turn = 0; !finished; turn++) {
		await(&taken);
		nanosleep(&delay, NULL);
		resume(turn);
	}
}

static void migrating(char **args)
{
	(void)args;
	for (int i = 0; i < (int)COUNT(coroutines); i++) {
		ucontext_t *context = &coroutines[i].context;
		MUST(getcontext(context));
		context->uc_stack.ss_sp = coroutines[i].stack;
		context->uc_stack.ss_size = sizeof(coroutines[i].stack);
		makecontext(context, (void (*)(void))lock_across_a_switch, 1, i);
	}
	spawn_busy("waiter", run_first_halves, NULL);
	spawn_busy("releaser", run_second_halves, NULL);
}

/* Real hangs. The bystander has an unlock ahead of it too, but only after a lock of its own. */

FRAME static void visit_later(void *unused)
{
	(void)unused;
	sleep(3600);
	pthread_mutex_lock(&baton);
	pthread_mutex_unlock(&baton);
}

static void relocked(char **args)
{
	(void)args;
	spawn("waiter", take_again_and_again, NULL);
	spawn("bystander", visit_later, NULL);
}

static void abandoned(char **args)
{
	(void)args;
	leave_it_locked();
	sem_post(&taken);
	spawn("waiter", visit_when_taken, NULL);
	spawn("bystander", visit_later, NULL);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{"returning", returning}, {"exiting", exiting},	    {"coroutines", migrating},
		{"relocked", relocked},	  {"abandoned", abandoned},
	};
	long milliseconds = number_arg(argc > 2 ? argv[2] : NULL, 2);
	delay = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
	MUST(sem_init(&taken, 0, 0));
	report_lock("baton", &baton);
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
