#include "capture/read_ahead.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/cpu_clocks.h"

enum { FEWEST_THREADS = 64, MOST_READERS = 3, MOST_BYTES_AHEAD = 4 << 20, MOST_HELPINGS = 4 };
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

// Leaves blocked set in those that are asleep. Reading stat after sched makes its CPU the one on
// whose clock sched is.
static void read_sleepers(struct live_target *live, struct early_sample *const *batch, size_t count)
{
	struct stack_copy *copies[MAX_COPIES_TOGETHER];
	uint64_t sps[MAX_COPIES_TOGETHER];
	size_t in_calls = 0;
	double begun = clock_now();
	for (size_t i = 0; i < count; i++) {
		struct sample *sample = &batch[i]->sample;
		batch[i]->begun = begun;
		sample->blocked =
			call_read(live, -1, sample->tid, &sample->call, &sample->registers);
		if (!sample->blocked)
			continue;
		sample->stack_bytes = FIRST_STACK_COPY;
		sps[in_calls] = sample->registers.value[live->target.arch->stack_pointer];
		copies[in_calls++] = &sample->copy;
	}
	stack_copies_take(copies, &live->target, sps, in_calls, FIRST_STACK_COPY);
	for (size_t i = 0; i < count; i++) {
		struct sample *sample = &batch[i]->sample;
		if (!sample->blocked)
			continue;
		proc_read_sched(live->task_fd, sample->tid, &batch[i]->sched);
		sample->blocked = proc_read_stat(live->task_fd, sample->tid, &batch[i]->stat) &&
				  batch[i]->stat.state == 'S';
	}
}

static void read_with_counters(struct live_target *live, struct early_sample *early)
{
	struct sample *sample = &early->sample;
	AUTO_CLOSE int fd = counters_open(live, sample->tid);
	struct counters before;
	if (!counters_read(fd, &before))
		return;
	read_sleepers(live, &early, 1);
	sample->blocked = sample->blocked && counters_read(fd, &sample->counters) &&
			  counters_stood_still(before, sample->counters);
}

// False when every slot has been claimed.
static bool read_next(struct reader *reader)
{
	struct read_ahead *ahead = reader->ahead;
	bool by_counters = ahead->doubts >= MOST_DOUBTS;
	size_t count = by_counters ? 1 : MAX_COPIES_TOGETHER;
	size_t first = atomic_fetch_add(&ahead->unclaimed, count);
	if (first >= ahead->count)
		return false;
	count = MIN(count, ahead->count - first);
	struct slot *slots = &ahead->slots[first];
	struct early_sample *batch[MAX_COPIES_TOGETHER];
	for (size_t i = 0; i < count; i++) {
		batch[i] = allocate(1, sizeof(*batch[i]));
		batch[i]->sample = (struct sample){.moment = moment_next(),
						   .time = ahead->capture->now,
						   .tid = slots[i].tid,
						   .inner_tid = slots[i].inner_tid};
	}
	for (size_t i = 0; by_counters && i < count; i++)
		read_with_counters(&reader->live, batch[i]);
	if (!by_counters)
		read_sleepers(&reader->live, batch, count);
	for (size_t i = 0; i < count; i++) {
		if (batch[i]->sample.blocked) {
			ahead->bytes += batch[i]->sample.copy.size;
			slots[i].early = batch[i];
		} else {
			sample_deinit(&batch[i]->sample);
			free(batch[i]);
		}
		slots[i].done = true;
	}
	return true;
}

// Towards the end, copies that wait their turn would add to the pass's peak of memory.
static bool is_far_ahead(const struct read_ahead *ahead)
{
	enum { LEAST_BYTES = 512 << 10, BYTES_PER_THREAD = 4096 };
	size_t unclaimed = ahead->unclaimed;
	return unclaimed < ahead->count &&
	       ahead->bytes > MIN(LEAST_BYTES + (ahead->count - unclaimed) * BYTES_PER_THREAD,
				  MOST_BYTES_AHEAD);
}

static void *run(void *argument)
{
	struct reader *reader = argument;
	struct read_ahead *ahead = reader->ahead;
	while (read_next(reader))
		while (is_far_ahead(ahead))
			clock_sleep_until(clock_now() + REST_S);
	return NULL;
}

// How many readers to start. If they will fill every CPU, a later visit to read one's clock would
// have to wait for its turn.
static size_t claim_cpus(struct cpu_clocks *clocks)
{
	cpu_set_t ours;
	if (sched_getaffinity(0, sizeof(ours), &ours) != 0)
		return 1;
	size_t spare = (size_t)CPU_COUNT(&ours) - 1;
	if (spare > MOST_READERS)
		return MOST_READERS;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET((size_t)cpu, &ours))
			cpu_clocks_visit(clocks, cpu);
	return spare;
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
	for (size_t spare = claim_cpus(ahead->capture->clocks); spare > 0; spare--) {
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
