#include "capture/lock_poll.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"

static const double PLACE_EVERY_S = 0.005;

// A lock that a spinner waits for is free for less time than a reading takes. While we have the
// spinner's CPU it stays free, and what we take from the program is only spinning. A sleeper is
// the opposite: woken on our CPU, it takes the lock before we run again.
static bool take_place(const struct live_thread *waiter, bool spins, const cpu_set_t *allowed)
{
	struct proc_stat stat;
	if (!proc_read_stat(waiter->process->live->task_fd, waiter->tid, &stat) ||
	    (spins && stat.rt_priority) || stat.cpu < 0 || stat.cpu >= CPU_SETSIZE)
		return false;
	cpu_set_t place = *allowed;
	CPU_CLR((size_t)stat.cpu, &place);
	if (spins) {
		CPU_ZERO(&place);
		CPU_SET((size_t)stat.cpu, &place);
	}
	return sched_setaffinity(0, sizeof(place), &place) == 0;
}

struct poll_outcome lock_poll(struct live_target *live, const struct lock_copy *first,
			      const struct live_thread *waiter, bool spins, double seconds,
			      lock_change_visitor *visit, void *context)
{
	cpu_set_t allowed;
	bool may_move = waiter && sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
	struct poll_outcome outcome = {.sleeps = waiter ? thread_count_sleeps(waiter) : 0};
	struct lock_copy last = *first, next = last;
	double now, place_at = 0;
	for (double end = clock_now() + seconds; (now = clock_now()) < end; last = next) {
		if (may_move && now >= place_at) {
			outcome.well_placed |= take_place(waiter, spins, &allowed);
			place_at = spins ? INFINITY : now + PLACE_EVERY_S;
		}
		if (!target_read(&live->target, next.address, next.image, next.size) ||
		    (memcmp(next.image, last.image, next.size) != 0 && visit(context, next.image)))
			break;
	}
	if (outcome.well_placed)
		sched_setaffinity(0, sizeof(allowed), &allowed);
	outcome.sleeps = waiter ? thread_count_sleeps(waiter) - outcome.sleeps : 0;
	return outcome;
}
