#include "capture/lock_poll.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "capture/watchpoint.h"

static const double PLACE_EVERY_S = 0.005;
// We see nothing while we wait for a CPU. A spinner leaves us half of its own; if others take more,
// the polling goes on for longer.
static const double LEAST_SHARE = 0.4, MOST_STRETCH = 20;

static bool read_stat(const struct live_thread *thread, struct proc_stat *ret)
{
	return thread && proc_read_stat(thread->process->live->task_fd, thread->tid, ret) &&
	       ret->cpu >= 0 && ret->cpu < CPU_SETSIZE;
}

// A lock that a spinner waits for is free for less time than a reading takes. While we have the
// spinner's CPU it stays free, and what we take from the program is only spinning. But a holder on
// that CPU would release it only while we do not run. So too a sleeper: woken on our CPU, it takes
// the lock before we run again.
static bool take_place(const struct poll_threads *threads, const cpu_set_t *allowed)
{
	struct proc_stat waiter, holder;
	if (!read_stat(threads->waiter, &waiter) || (threads->spins && waiter.rt_priority))
		return false;
	cpu_set_t place = *allowed;
	CPU_CLR((size_t)waiter.cpu, &place);
	bool shares_cpu = threads->holder != threads->waiter &&
			  read_stat(threads->holder, &holder) && holder.cpu == waiter.cpu;
	if (threads->spins && !shares_cpu) {
		CPU_ZERO(&place);
		CPU_SET((size_t)waiter.cpu, &place);
	}
	return sched_setaffinity(0, sizeof(place), &place) == 0;
}

// It can then release the lock only while we do not run.
static bool shares_our_only_cpu(const struct live_thread *holder, const cpu_set_t *allowed)
{
	struct proc_stat stat;
	return CPU_COUNT(allowed) == 1 && read_stat(holder, &stat) && stat.cpu == sched_getcpu();
}

struct poll_outcome lock_poll(struct live_target *live, const struct lock_copy *first,
			      const struct poll_threads *threads, double seconds,
			      lock_change_visitor *visit, void *context)
{
	const struct live_thread *waiter = threads->waiter;
	cpu_set_t allowed;
	bool may_move = waiter && sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
	struct poll_outcome outcome = {.sleeps = waiter ? thread_count_sleeps(waiter) : 0};
	struct lock_copy last = *first, next = last;
	AUTO_CLOSE int watchpoint = -1;
	double now, place_at = 0, began = clock_now(), enough = clock_cpu() + LEAST_SHARE * seconds;
	for (; (now = clock_now()) < began + MOST_STRETCH * seconds; last = next) {
		if (now >= began + seconds && clock_cpu() >= enough)
			break;
		if (may_move && now >= place_at) {
			outcome.well_placed |= take_place(threads, &allowed);
			if (!place_at && !outcome.well_placed && threads->holder_is_free &&
			    shares_our_only_cpu(threads->holder, &allowed)) {
				watchpoint =
					watchpoint_open(threads->holder, next.address, next.size);
				outcome.holder_unseen = watchpoint < 0;
			}
			if (watchpoint_has_fired(watchpoint))
				break;
			place_at = now + PLACE_EVERY_S;
		}
		if (!target_read(&live->target, next.address, next.image, next.size) ||
		    (memcmp(next.image, last.image, next.size) != 0 && visit(context, next.image)))
			break;
	}
	if (outcome.well_placed)
		sched_setaffinity(0, sizeof(allowed), &allowed);
	outcome.holder_wrote = watchpoint_has_fired(watchpoint);
	outcome.sleeps = waiter ? thread_count_sleeps(waiter) - outcome.sleeps : 0;
	return outcome;
}
