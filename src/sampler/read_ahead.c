#include "sampler/read_ahead.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "sampler/activity.h"
#include "sampler/cpu_clocks.h"
#include "target/calls.h"

enum { FEWEST_THREADS = 64, MOST_READERS = 3, MOST_BYTES_AHEAD = 6 << 20, MOST_HELPINGS = 8 };
enum { MOST_DOUBTS = 16 };
static const double REST_S = 0.0002;
static const double CLOCK_DOUBT_S = 0.1; // far more than the scheduler's clock drifts in one look

struct slot {
	pid_t tid;
	atomic_bool done;
	struct early_reading *reading; // NULL if the thread has to be read in the ordinary way
};

struct reader {
	struct read_ahead *ahead;
	// A target may change as it is read, so each has its own, without the look's modules.
	struct live_target live;
	pthread_t thread;
};

struct read_ahead {
	struct reader readers[1 + MOST_READERS]; // the first is the look itself
	size_t reader_count;
	struct mapping *mappings;
	size_t copy_limit, count;
	atomic_size_t unclaimed; // the first slot that nobody has begun on
	size_t released;	 // the first slot that may still have a reading
	atomic_size_t bytes;
	atomic_size_t doubts; // readings that their parked time could not vouch for
	struct cpu_clocks *clocks;
	struct slot slots[];
};

// Reading stat after sched makes its CPU the one on whose clock sched is.
static bool read_sleeper(struct reader *reader, pid_t tid, struct early_reading *ret)
{
	struct target *target = &reader->live.target;
	int task_fd = reader->live.task_fd;
	char text[256];
	ret->begun = clock_now();
	if (proc_read(task_fd, text, sizeof(text), "%d/syscall", tid) <= 0 ||
	    !proc_parse_syscall(text, target->arch, &ret->call, &ret->registers))
		return false;
	target_settle_call(target, &ret->call);
	stack_copy_take(&ret->copy, target, ret->registers.value[target->arch->stack_pointer],
			reader->ahead->copy_limit);
	proc_read_sched(task_fd, tid, &ret->sched);
	return proc_read_stat(task_fd, tid, &ret->stat) && ret->stat.state == 'S';
}

static bool read_with_counters(struct reader *reader, pid_t tid, struct early_reading *ret)
{
	AUTO_CLOSE int counters = activity_open(reader->live.task_fd, tid);
	struct activity before;
	return counters >= 0 && activity_read(counters, &before) &&
	       read_sleeper(reader, tid, ret) && activity_read(counters, &ret->activity) &&
	       same_activity(before, ret->activity);
}

static void destroy_reading(struct early_reading *reading)
{
	stack_copy_deinit(&reading->copy);
	free(reading);
}

// False when every slot has been claimed.
static bool read_next(struct reader *reader)
{
	struct read_ahead *ahead = reader->ahead;
	size_t index = ahead->unclaimed++;
	if (index >= ahead->count)
		return false;
	struct slot *slot = &ahead->slots[index];
	struct early_reading *reading = allocate(1, sizeof(*reading));
	if ((ahead->doubts < MOST_DOUBTS ? read_sleeper : read_with_counters)(reader, slot->tid,
									      reading)) {
		ahead->bytes += reading->copy.size;
		slot->reading = reading;
	} else {
		destroy_reading(reading);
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

struct read_ahead *read_ahead_start(const struct observed *process)
{
	const struct process_state *state = &process->state;
	size_t count = state->tasks.count;
	if (count < FEWEST_THREADS)
		return NULL;
	struct read_ahead *ahead = allocate(1, sizeof(*ahead) + count * sizeof(struct slot));
	ahead->count = count;
	ahead->clocks = process->sampler->clocks;
	ahead->copy_limit = state->tasks.at[0]->copy_limit;
	for (size_t i = 0; i < count; i++)
		ahead->slots[i].tid = state->tasks.at[i]->sample.tid;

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

static void release_until(struct read_ahead *ahead, size_t index)
{
	for (size_t at = ahead->released; at < index; at++) {
		struct slot *slot = &ahead->slots[at];
		if (slot->done && slot->reading) {
			ahead->bytes -= slot->reading->copy.size;
			destroy_reading(slot->reading);
			slot->reading = NULL;
		}
	}
	ahead->released = index;
}

void read_ahead_stop(struct read_ahead *ahead)
{
	if (!ahead)
		return;
	ahead->unclaimed = ahead->count;
	for (size_t i = 1; i < ahead->reader_count; i++)
		pthread_join(ahead->readers[i].thread, NULL);
	ahead->released = 0; // for those that were finished after the look had passed them
	release_until(ahead, ahead->count);
	free(ahead->mappings);
	free(ahead);
}

// A thread that fell asleep well before the reading began did not run during it, which saves
// opening its counters. Where many are livelier than that, the readers go by the counters.
static bool is_whole(struct read_ahead *ahead, struct early_reading *reading)
{
	uint64_t last_ran_ns = reading->sched.last_ran_ns;
	reading->parked_since =
		last_ran_ns ? cpu_clocks_convert(ahead->clocks, reading->stat.cpu, last_ran_ns)
			    : NAN;
	if (reading->activity.slices)
		return true;
	reading->activity.run_ns = reading->sched.run_ns;
	bool whole = reading->parked_since < reading->begun - CLOCK_DOUBT_S;
	ahead->doubts += !whole;
	return whole;
}

const struct early_reading *read_ahead_take(struct read_ahead *ahead, size_t index)
{
	if (!ahead)
		return NULL;
	release_until(ahead, index);
	// The look never waits for a reader, which may have lost its CPU.
	const struct slot *slot = &ahead->slots[index];
	for (int helped = 0; !slot->done && helped < MOST_HELPINGS; helped++)
		if (!read_next(&ahead->readers[0]))
			break;
	return slot->done && slot->reading && is_whole(ahead, slot->reading) ? slot->reading : NULL;
}
