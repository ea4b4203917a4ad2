#include "sampler/stillness.h"

#include <time.h>

#include "sampler/activity.h"

// The kernel adds to a thread's run time at each tick, so the first moments of a sleeper that has
// just woken can go unseen. That is fair only to one that had slept much longer than a tick.
static const double LONG_SLEEP_S = 5;
static const double FULL_READING_PERIOD_S = 1;
enum { FEWEST_SLEEPERS = 16, SLEEPERS_PER_LIVELY = 4, ATTEMPTS = 3 };

static bool is_sleeper(const struct sampler *sampler, const struct task *task)
{
	return task->sample.blocked && task->activity.run_ns && !task->stopped_by_us &&
	       task->instant == INSTANT_NONE &&
	       (task->moved_at == 0 || sampler->now - task->moved_at > LONG_SLEEP_S);
}

bool task_is_still(const struct sampler *sampler, const struct task *task)
{
	return observed_of(task)->still && is_sleeper(sampler, task);
}

typedef VEC(struct task *) task_list;

// Zero if it cannot be had.
static uint64_t read_remainder(struct sampler *sampler, const struct observed *process,
			       const task_list *lively, uint64_t sleepers_ns)
{
	uint64_t known_ns = sleepers_ns;
	clockid_t clock;
	struct timespec total;
	if (clock_getcpuclockid(process->live->target.pid, &clock) != 0)
		return 0;
	vec_each (task, lively) {
		struct activity now;
		if (!task_read_activity(sampler, *task, &now))
			return 0;
		known_ns += now.run_ns;
	}
	if (clock_gettime(clock, &total) != 0)
		return 0;
	return (uint64_t)total.tv_sec * 1000000000 + (uint64_t)total.tv_nsec - known_ns + 1;
}

void stillness_check(struct sampler *sampler, struct observed *process)
{
	task_list lively = {0};
	uint64_t sleepers_ns = 0, remainder = 0;
	vec_each (task, &process->state.tasks)
		if (is_sleeper(sampler, *task))
			sleepers_ns += (*task)->activity.run_ns;
		else
			vec_push(&lively, *task);
	size_t sleepers = process->state.tasks.count - lively.count;
	bool agrees = false;
	// A lively thread's time can move on between its reading and that of the total.
	if (sleepers >= FEWEST_SLEEPERS && sleepers >= SLEEPERS_PER_LIVELY * lively.count)
		for (int attempt = 0; attempt < ATTEMPTS && !agrees; attempt++) {
			uint64_t again = read_remainder(sampler, process, &lively, sleepers_ns);
			agrees = again && again == process->remainder_ns;
			if (again == remainder)
				break;
			remainder = again;
		}
	vec_free(&lively);
	process->remainder_ns = remainder;
	process->still = agrees && sampler->now - process->fully_read_at < FULL_READING_PERIOD_S;
	if (!process->still)
		process->fully_read_at = sampler->now;
}
