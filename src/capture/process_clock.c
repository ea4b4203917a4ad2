#include "capture/process_clock.h"

#include <time.h>

// The kernel adds to a thread's run time at each tick, so the first moments of a sleeper that has
// just woken can go unseen. That is fair only to one that had slept much longer than a tick.
static const double LONG_SLEEP_S = 5;
static const double FULL_READING_PERIOD_S = 1;
enum { FEWEST_SLEEPERS = 16, SLEEPERS_PER_LIVELY = 4, READINGS = 3 };

bool thread_is_long_asleep(const struct live_thread *thread)
{
	const struct sample *last = thread->last;
	return last && last->blocked && last->counters.run_ns && !last->stopped &&
	       (thread->moved_at == 0 ||
		thread->process->capture->now - thread->moved_at > LONG_SLEEP_S);
}

// Zero if it cannot be had.
static uint64_t read_remainder(const struct live_process *process, const thread_list *lively,
			       uint64_t known_ns)
{
	clockid_t clock;
	struct timespec total;
	if (clock_getcpuclockid(process->live->target.pid, &clock) != 0)
		return 0;
	vec_each (thread, lively) {
		struct counters now;
		if (!thread_read_counters(*thread, &now))
			return 0;
		known_ns += now.run_ns;
	}
	if (clock_gettime(clock, &total) != 0)
		return 0;
	return (uint64_t)total.tv_sec * 1000000000 + (uint64_t)total.tv_nsec - known_ns + 1;
}

bool process_clock_shows_rest(struct live_process *process)
{
	thread_list lively = {0};
	uint64_t sleepers_ns = 0, remainder = 0;
	vec_each (thread, &process->threads)
		if (thread_is_long_asleep(*thread))
			sleepers_ns += (*thread)->last->counters.run_ns;
		else
			vec_push(&lively, *thread);
	size_t sleepers = process->threads.count - lively.count;
	bool agrees = false;
	// A lively thread's time can move on between its reading and that of the total.
	if (sleepers >= FEWEST_SLEEPERS && sleepers >= SLEEPERS_PER_LIVELY * lively.count)
		for (int reading = 0; reading < READINGS && !agrees; reading++) {
			uint64_t again = read_remainder(process, &lively, sleepers_ns);
			agrees = again && again == process->remainder_ns;
			if (again == remainder)
				break;
			remainder = again;
		}
	vec_free(&lively);
	process->remainder_ns = remainder;
	double now = process->capture->now;
	if (agrees && now - process->fully_read_at < FULL_READING_PERIOD_S)
		return true;
	process->fully_read_at = now;
	return false;
}
