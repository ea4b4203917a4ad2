#include "capture/read_ahead.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/cpu_clocks.h"

enum { FEWEST_THREADS = 64, MOST_READERS = 3, MOST_BYTES_AHEAD = 6 << 20, MOST_HELPINGS = 8 };
enum { MOST_DOUBTS = 16 };
static const double REST_S = 0.0002;
static const double CLOCK_DOUBT_S = 0.1; // far more than the scheduler's clock drifts in one pass

struct slot {
	pid_t tid, inner_tid;
	atomic_bool done;
	struct early_sample *early; // NULL if the thread has to be read in the ordinary way
};

struct reader {
	struct read_ahead *ahead;
	// A target may change as it is read, so each has its own, without the modules.
	struct live_target live;
	pthread_t thread;
};

struct read_ahead {
	struct reader readers[1 + MOST_READERS]; // the first is the pass itself
	size_t reader_count, count;
	struct mapping *mappings;
	atomic_size_t unclaimed; // the first slot that nobody has begun on
	atomic_size_t bytes;
	atomic_size_t doubts; // samples that their parked time could not vouch for
	const struct capture *capture;
	struct slot slots[];
};

// Reading stat after sched makes its CPU the one on whose clock sched is.
static bool read_sleeper(struct live_target *live, struct early_sample *ret)
{
	struct sample *sample = &ret->sample;
	ret->begun = clock_now();
	if (!call_read(live, -1, sample->tid, &sample->call, &sample->registers))
		return false;
	sample_copy_stack(sample, &live->target, FIRST_STACK_COPY);
	proc_read_sched(live->task_fd, sample->tid, &ret->sched);
	return proc_read_stat(live->task_fd, sample->tid, &ret->stat) && ret->stat.state == 'S';
}

static bool read_with_counters(struct live_target *live, struct early_sample *ret)
{
	AUTO_CLOSE int fd = counters_open(live, ret->sample.tid);
	struct counters before;
	return counters_read(fd, &before) && read_sleeper(live, ret) &&
	       counters_read(fd, &ret->sample.counters) &&
	       counters_stood_still(before, ret->sample.counters);
}

// False when every slot has been claimed.
static bool read_next(struct reader *reader)
{
	struct read_ahead *ahead = reader->ahead;
	size_t index = ahead->unclaimed++;
	if (index >= ahead->count)
		return false;
	struct slot *slot = &ahead->slots[index];
	struct early_sample *early = allocate(1, sizeof(*early));
	early->sample = (struct sample){.moment = moment_next(),
					.time = ahead->capture->now,
					.tid = slot->tid,
					.inner_tid = slot->inner_tid,
					.blocked = true};
	if ((ahead->doubts < MOST_DOUBTS ? read_sleeper : read_with_counters)(&reader->live,
									      early)) {
		ahead->bytes += early->sample.copy.size;
		slot->early = early;
	} else {
		sample_deinit(&early->sample);
		free(early);
	}
	slot->done = true;
	return true;
}

static void *run(void *argument)
{
	struct reader *reader = argument;
	struct read_ahead *ahead = reader->ahead;
	while (read_next(reader))
		while (ahead->bytes > MOST_BYTES_AHEAD && ahead->unclaimed < ahead->count)
			clock_sleep_until(clock_now() + REST_S);
	return NULL;
}

static size_t spare_cpus(void)
{
	cpu_set_t ours;
	int count = sched_getaffinity(0, sizeof(ours), &ours) == 0 ? CPU_COUNT(&ours) - 1 : 1;
	return count < MOST_READERS ? (size_t)count : MOST_READERS;
}

struct read_ahead *read_ahead_start(const struct live_process *process)
{
	size_t count = process->threads.count;
	if (count < FEWEST_THREADS)
		return NULL;
	struct read_ahead *ahead = allocate(1, sizeof(*ahead) + count * sizeof(struct slot));
	ahead->count = count;
	ahead->capture = process->capture;
	for (size_t i = 0; i < count; i++) {
		ahead->slots[i].tid = process->threads.at[i]->tid;
		ahead->slots[i].inner_tid = process->threads.at[i]->inner_tid;
	}

	struct reader model = {.ahead = ahead, .live = *process->live};
	struct target *target = &model.live.target;
	ahead->mappings = allocate(target->mappings.count, sizeof(struct mapping));
	target->mappings.at = memcpy(ahead->mappings, target->mappings.at,
				     target->mappings.count * sizeof(struct mapping));
	target->modules.count = 0;
	ahead->readers[ahead->reader_count++] = model;
	for (size_t spare = spare_cpus(); spare > 0; spare--) {
		struct reader *reader = &ahead->readers[ahead->reader_count];
		*reader = model;
		struct error *error = thread_start(run, reader, &reader->thread);
		ahead->reader_count += !error;
		error_destroy(error);
	}
	return ahead;
}

void read_ahead_stop(struct read_ahead *ahead)
{
	if (!ahead)
		return;
	ahead->unclaimed = ahead->count;
	for (size_t i = 1; i < ahead->reader_count; i++)
		pthread_join(ahead->readers[i].thread, NULL);
	for (struct slot *slot = ahead->slots; slot < ahead->slots + ahead->count; slot++) {
		if (slot->early) // it was finished after the pass had gone by
			sample_deinit(&slot->early->sample);
		free(slot->early);
	}
	free(ahead->mappings);
	free(ahead);
}

// A thread that fell asleep well before the reading began did not run during it, which saves
// opening its counters. Where many are livelier than that, the readers go by the counters.
static bool is_whole(struct read_ahead *ahead, struct early_sample *early)
{
	struct sample *sample = &early->sample;
	uint64_t last_ran_ns = early->sched.last_ran_ns;
	sample->parked_since = last_ran_ns ? cpu_clocks_convert(ahead->capture->clocks,
								early->stat.cpu, last_ran_ns)
					   : NAN;
	if (sample->counters.slices)
		return true;
	sample->counters.run_ns = early->sched.run_ns;
	bool whole = sample->parked_since < early->begun - CLOCK_DOUBT_S;
	ahead->doubts += !whole;
	return whole;
}

bool read_ahead_take(struct read_ahead *ahead, size_t index, struct early_sample *ret)
{
	if (!ahead)
		return false;
	// The pass never waits for a reader, which may have lost its CPU.
	struct slot *slot = &ahead->slots[index];
	for (int helped = 0; !slot->done && helped < MOST_HELPINGS; helped++)
		if (!read_next(&ahead->readers[0]))
			break;
	if (!slot->done || !slot->early)
		return false;
	*ret = *slot->early;
	free(slot->early);
	slot->early = NULL;
	ahead->bytes -= ret->sample.copy.size;
	if (is_whole(ahead, ret))
		return true;
	sample_deinit(&ret->sample);
	return false;
}
