#include "model/feed.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

struct feed {
	pthread_mutex_t mutex;
	struct feed_update latest;
	int event;
};

struct error *feed_create(struct feed **ret)
{
	int event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (event < 0)
		return error_create(errno, "cannot open a descriptor: %s; check ulimit -n",
				    strerror(errno));
	struct feed *feed = allocate(1, sizeof(*feed));
	pthread_mutex_init(&feed->mutex, NULL);
	feed->event = event;
	*ret = feed;
	return NULL;
}

void feed_destroy(struct feed *feed)
{
	if (!feed)
		return;
	snapshot_release(feed->latest.snapshot);
	pthread_mutex_destroy(&feed->mutex);
	close(feed->event);
	free(feed);
}

void feed_publish(struct feed *feed, struct snapshot *snapshot, double cost_s)
{
	pthread_mutex_lock(&feed->mutex);
	struct snapshot *old = feed->latest.snapshot;
	feed->latest.snapshot = snapshot;
	feed->latest.cost_s = cost_s;
	feed->latest.hang_seen |= snapshot_has_hang(snapshot);
	pthread_mutex_unlock(&feed->mutex);
	snapshot_release(old);
	eventfd_write(feed->event, 1);
}

void feed_end(struct feed *feed, enum feed_state state)
{
	pthread_mutex_lock(&feed->mutex);
	feed->latest.state = state;
	pthread_mutex_unlock(&feed->mutex);
	eventfd_write(feed->event, 1);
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
	snapshot_retain(update.snapshot);
	pthread_mutex_unlock(&feed->mutex);
	return update;
}
