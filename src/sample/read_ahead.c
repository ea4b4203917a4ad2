#include "sample/read_ahead.h"

#include <sys/param.h>

#include "base/thread.h"

enum { FEWEST_THREADS = 128, LEAD = 4 };

struct read_ahead {
	pthread_t thread;
	int task_fd;
	size_t count;
	atomic_size_t wanted; // the index that the look has reached
	struct slot {
		pid_t tid;
		atomic_bool ready;
		struct early_reading reading;
	} slots[];
};

static void *run(void *argument)
{
	struct read_ahead *ahead = argument;
	// If the look overtakes us, it reads those threads itself.
	for (size_t at = LEAD; at < ahead->count; at = MAX(at + 1, ahead->wanted + LEAD)) {
		struct slot *slot = &ahead->slots[at];
		slot->ready = proc_read_sched(ahead->task_fd, slot->tid, &slot->reading.sched) &&
			      proc_read_stat(ahead->task_fd, slot->tid, &slot->reading.stat) &&
			      slot->reading.stat.state == 'S';
	}
	return NULL;
}

struct read_ahead *read_ahead_start(const struct subject *subject, int task_fd)
{
	size_t count = subject->tasks.count;
	if (count < FEWEST_THREADS)
		return NULL;
	struct read_ahead *ahead = allocate(1, sizeof(*ahead) + count * sizeof(struct slot));
	ahead->task_fd = task_fd;
	ahead->count = count;
	for (size_t i = 0; i < count; i++)
		ahead->slots[i].tid = subject->tasks.at[i]->tid;
	struct error *error = thread_start(run, ahead, &ahead->thread);
	if (!error)
		return ahead;
	error_destroy(error);
	free(ahead);
	return NULL;
}

void read_ahead_stop(struct read_ahead *ahead)
{
	if (!ahead)
		return;
	ahead->wanted = ahead->count;
	pthread_join(ahead->thread, NULL);
	free(ahead);
}

const struct early_reading *read_ahead_take(struct read_ahead *ahead, size_t index)
{
	if (!ahead)
		return NULL;
	ahead->wanted = index;
	return ahead->slots[index].ready ? &ahead->slots[index].reading : NULL;
}
