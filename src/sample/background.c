#include "sample/background.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/thread.h"

struct background {
	struct sampler *sampler;
	struct feed *feed;
	double interval_s;
	size_t count;
	struct error *error;

	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t wake;
	bool stopping;
	char signal_stack[64 * 1024];
};

struct error *background_look(struct sampler *sampler, struct feed *feed)
{
	double start = clock_now();
	struct snapshot *snapshot;
	struct error *error = sampler_look(sampler, &snapshot);
	if (!error)
		feed_publish(feed, snapshot, clock_now() - start);
	return error;
}

// False when asked to stop.
static bool rest_until(struct background *background, double deadline)
{
	struct timespec until = clock_timespec(deadline);
	pthread_mutex_lock(&background->mutex);
	int timed_out = 0;
	while (!background->stopping && !timed_out)
		timed_out = pthread_cond_timedwait(&background->wake, &background->mutex, &until);
	bool go_on = !background->stopping;
	pthread_mutex_unlock(&background->mutex);
	return go_on;
}

static enum feed_state look_repeatedly(struct background *background)
{
	double next = clock_now() + background->interval_s;
	for (size_t i = 0; i < background->count && rest_until(background, next); i++) {
		struct error *error = background_look(background->sampler, background->feed);
		if (error && error->code == ESRCH) {
			error_destroy(error);
			return FEED_EXITED;
		}
		if (error) {
			background->error = error;
			return FEED_FAILED;
		}
		// Looks that were missed are not made up for in a burst.
		next += background->interval_s;
		if (next < clock_now())
			next = clock_now() + background->interval_s;
	}
	return FEED_COMPLETE;
}

static void *run(void *argument)
{
	struct background *background = argument;

	// Lets the handler that restores the terminal run even after a stack overflow.
	stack_t ours = {.ss_sp = background->signal_stack,
			.ss_size = sizeof(background->signal_stack)};
	stack_t old;
	bool replaced = sigaltstack(&ours, &old) == 0;

	feed_end(background->feed, look_repeatedly(background));
	if (replaced)
		sigaltstack(&old, NULL);
	return NULL;
}

static void background_destroy(struct background *background)
{
	pthread_cond_destroy(&background->wake);
	pthread_mutex_destroy(&background->mutex);
	free(background);
}

struct error *background_start(struct sampler *sampler, struct feed *feed, double interval_s,
			       size_t count, struct background **ret)
{
	struct background *background = allocate(1, sizeof(*background));
	background->sampler = sampler;
	background->feed = feed;
	background->interval_s = interval_s;
	background->count = count;
	pthread_mutex_init(&background->mutex, NULL);

	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&background->wake, &attributes);
	pthread_condattr_destroy(&attributes);

	struct error *error = thread_start(run, background, &background->thread);
	if (error)
		background_destroy(background);
	else
		*ret = background;
	return error;
}

struct error *background_stop(struct background *background)
{
	pthread_mutex_lock(&background->mutex);
	background->stopping = true;
	pthread_cond_signal(&background->wake);
	pthread_mutex_unlock(&background->mutex);
	pthread_join(background->thread, NULL);

	struct error *error = background->error;
	background_destroy(background);
	return error;
}
