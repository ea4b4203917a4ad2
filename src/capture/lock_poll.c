#include "capture/lock_poll.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"

// A lock that a spinner waits for is free for less time than a reading takes. While we have the
// spinner's CPU it stays free, and what we take from the program is only spinning.
static bool share_cpu(const struct live_thread *spinner, cpu_set_t *ours)
{
	struct proc_stat stat;
	cpu_set_t its;
	if (!proc_read_stat(spinner->process->live->task_fd, spinner->tid, &stat) ||
	    stat.rt_priority || stat.cpu < 0 || stat.cpu >= CPU_SETSIZE ||
	    sched_getaffinity(0, sizeof(*ours), ours) != 0)
		return false;
	CPU_ZERO(&its);
	CPU_SET((size_t)stat.cpu, &its);
	return sched_setaffinity(0, sizeof(its), &its) == 0;
}

uint64_t lock_poll(struct live_target *live, const struct lock_copy *first,
		   const struct live_thread *waiter, double seconds, lock_change_visitor *visit,
		   void *context)
{
	cpu_set_t ours;
	bool moved = waiter && share_cpu(waiter, &ours);
	uint64_t sleeps = waiter ? thread_count_sleeps(waiter) : 0;
	struct lock_copy last = *first, next = last;
	for (double end = clock_now() + seconds; clock_now() < end; last = next)
		if (!target_read(&live->target, next.address, next.image, next.size) ||
		    (memcmp(next.image, last.image, next.size) != 0 && visit(context, next.image)))
			break;
	if (moved)
		sched_setaffinity(0, sizeof(ours), &ours);
	return waiter ? thread_count_sleeps(waiter) - sleeps : 0;
}
