#include "feed/feed.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "profile/trends.h"

struct feed {
	pthread_mutex_t mutex;
	struct feed_update latest;
	int event;

	pthread_cond_t asked;
	struct feed_wish wish;
	bool has_wish;
};

struct error *feed_create(struct feed **ret)
{
	int event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (event < 0)
		return error_create(errno, "cannot open a descriptor: %s; check ulimit -n",
				    strerror(errno));
	struct feed *feed = allocate(1, sizeof(*feed));
	pthread_mutex_init(&feed->mutex, NULL);
	pthread_cond_init(&feed->asked, NULL);
	feed->event = event;
	*ret = feed;
	return NULL;
}

void feed_destroy(struct feed *feed)
{
	if (!feed)
		return;
	feed_item_release(&feed->latest.item);
	pthread_cond_destroy(&feed->asked);
	pthread_mutex_destroy(&feed->mutex);
	close(feed->event);
	free(feed);
}

void feed_item_release(struct feed_item *item)
{
	snapshot_release(item->snapshot);
	trends_release(item->trends);
	*item = (struct feed_item){0};
}

void feed_publish(struct feed *feed, struct feed_item item)
{
	pthread_mutex_lock(&feed->mutex);
	struct feed_item old = feed->latest.item;
	feed->latest.item = item;
	feed->latest.hang_seen |= snapshot_has_hang(item.snapshot);
	feed->latest.finding_seen |= item.snapshot->findings.count > 0;
	pthread_mutex_unlock(&feed->mutex);
	eventfd_write(feed->event, 1);
	feed_item_release(&old);
}

void feed_end(struct feed *feed, enum feed_state state)
{
	pthread_mutex_lock(&feed->mutex);
	feed->latest.state = state;
	pthread_mutex_unlock(&feed->mutex);
	eventfd_write(feed->event, 1);
}

struct feed_wish feed_await_wish(struct feed *feed, double deadline)
{
	struct timespec until = clock_timespec(fmin(deadline, INT32_MAX));
	pthread_mutex_lock(&feed->mutex);
	for (int timed_out = 0; !feed->has_wish && !timed_out;)
		timed_out =
			pthread_cond_clockwait(&feed->asked, &feed->mutex, CLOCK_MONOTONIC, &until);
	struct feed_wish wish = feed->wish;
	feed->wish = (struct feed_wish){.stop = wish.stop};
	feed->has_wish = wish.stop;
	pthread_mutex_unlock(&feed->mutex);
	return wish;
}

bool feed_is_stopped(struct feed *feed)
{
	pthread_mutex_lock(&feed->mutex);
	bool stopped = feed->wish.stop;
	pthread_mutex_unlock(&feed->mutex);
	return stopped;
}

int feed_descriptor(const struct feed *feed)
{
	return feed->event;
}

struct feed_update feed_take(struct feed *feed)
{
	// Drained first, so that news which arrives meanwhile wakes the reader again.
	eventfd_t count;
	eventfd_read(feed->event, &count);

	pthread_mutex_lock(&feed->mutex);
	struct feed_update update = feed->latest;
	snapshot_retain(update.item.snapshot);
	trends_retain(update.item.trends);
	pthread_mutex_unlock(&feed->mutex);
	return update;
}

void feed_ask(struct feed *feed, struct feed_wish wish)
{
	pthread_mutex_lock(&feed->mutex);
	struct feed_wish *sum = &feed->wish;
	sum->stop |= wish.stop;
	if (wish.interval_s > 0)
		sum->interval_s = wish.interval_s;
	sum->rewind |= wish.rewind;
	sum->skip_s = wish.skip_s + (wish.rewind ? 0 : sum->skip_s);
	sum->steps = wish.steps + (wish.rewind ? 0 : sum->steps);
	sum->toggle_play = wish.toggle_play != (sum->toggle_play && !wish.steps);
	feed->has_wish = true;
	pthread_cond_signal(&feed->asked);
	pthread_mutex_unlock(&feed->mutex);
}
