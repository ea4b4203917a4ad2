#include "capture/procfs.h"

#include <string.h>

#include "capture/cpu_clocks.h"
#include "capture/process_clock.h"
#include "capture/read_ahead.h"
#include "capture/stop_safety.h"

// Between passes that are this close, a wait is taken to begin at the pass that sees it.
static const double CLOSE_PASSES_S = 0.02;
static const double NAME_LIFETIME_S = 1;
static const double IDLE_RING_S =
	5; // a ring adds a little to each of its thread's context switches

static double now_of(const struct live_thread *thread)
{
	return thread->process->capture->now;
}

static bool was_just_seen(const struct live_thread *thread)
{
	return thread->seen_at > 0 && now_of(thread) - thread->seen_at < CLOSE_PASSES_S;
}

static bool stat_is_recent(const struct live_thread *thread)
{
	return thread->stat_read_at > 0 && now_of(thread) - thread->stat_read_at < NAME_LIFETIME_S;
}

static void apply_stat(struct live_thread *thread, const struct proc_stat *stat,
		       struct sample *sample)
{
	struct target *target = &thread->process->live->target;
	if (thread->tid == target->pid) {
		memcpy(target->name, stat->name, sizeof(target->name));
		target->parent = stat->parent;
	}
	thread->stat_read_at = now_of(thread);
	thread->kernel_worker = stat->kernel_worker;
	memcpy(sample->name, stat->name, sizeof(sample->name));
	sample->rt_priority = stat->rt_priority;
	sample->state = stat->state == 'R'	    ? THREAD_RUNNING
			: stat->state == 'D'	    ? THREAD_UNINTERRUPTIBLE
			: strchr("Tt", stat->state) ? THREAD_STOPPED
			: strchr("ZX", stat->state) ? THREAD_EXITED
						    : THREAD_PARKED;
}

// Returns the CPU that it last ran on.
static int read_stat(struct live_thread *thread, struct sample *sample)
{
	struct proc_stat stat;
	if (!proc_read_stat(thread->process->live->task_fd, thread->tid, &stat)) {
		sample->state = THREAD_EXITED;
		return -1;
	}
	apply_stat(thread, &stat, sample);
	return stat.cpu;
}

static void drop_stack(struct sample *sample, enum missing_stack why)
{
	sample_deinit(sample);
	sample->blocked = sample->continues = false;
	sample->call = (struct syscall_state){.number = -1};
	sample->registers = (struct registers){0};
	sample->missing = sample->state == THREAD_EXITED ? MISSING_EXITED : why;
}

// Stopping the thread that hogs its CPU gives it a moment there, so "none" would be too strict.
static bool is_starved(const struct live_thread *thread, struct counters now)
{
	static const double LEAST_SHARE = 0.01;
	const struct sample *last = thread->last;
	double interval_s = now_of(thread) - thread->seen_at;
	if (!last || thread->seen_at == 0 || last->time == now_of(thread))
		return last && last->starved;
	double ran_s = (double)(now.run_ns - last->counters.run_ns) / 1e9;
	double queued_s = (double)(now.queued_ns - last->counters.queued_ns) / 1e9;
	return counters_stood_still(last->counters, now) ||
	       (ran_s < LEAST_SHARE * interval_s && queued_s > interval_s / 2);
}

void procfs_describe_running(struct live_thread *thread, struct sample *sample)
{
	if (!stat_is_recent(thread) || !sample->counters.slices)
		read_stat(thread, sample);
	if (sample->state != THREAD_EXITED)
		sample->state = THREAD_RUNNING;
	sample->starved |= sample->state == THREAD_RUNNING && is_starved(thread, sample->counters);
	thread_note_movement(thread);
}

// A busy thread goes in and out of such sleeps all the time. If it stays in this one, keep() finds
// out whether it was really stopped there.
static bool is_brief_sleep(const struct live_thread *thread, const struct sample *sample)
{
	enum syscall_id call = sample->call.id;
	return sample->at_instant && was_just_seen(thread) && stat_is_recent(thread) &&
	       (call == CALL_EPOLL_WAIT || call == CALL_POLL || call == CALL_SLEEP);
}

static void note_wake_site(struct live_process *process, uint64_t site)
{
	size_t slot = 0;
	for (size_t i = 1; i < MAX_WAKE_SITES && process->wake_sites[slot] != site; i++)
		if (process->wake_sites[i] == site ||
		    process->wake_site_seen_at[i] < process->wake_site_seen_at[slot])
			slot = i;
	process->wake_sites[slot] = site;
	process->wake_site_seen_at[slot] = process->capture->now;
}

void procfs_deliver_blocked(struct live_thread *thread, struct sample *sample)
{
	struct live_process *process = thread->process;
	struct proc_sched sched;
	bool dated = !was_just_seen(thread) && !sample->continues &&
		     proc_read_sched(process->live->task_fd, thread->tid, &sched);
	int cpu = is_brief_sleep(thread, sample) ? -1 : read_stat(thread, sample);
	if (sample->state == THREAD_RUNNING) // since it was read
		sample->state = THREAD_PARKED;
	sample->blocked = true;
	sample->parked_since =
		sample->continues ? thread->last->parked_since
		: dated ? cpu_clocks_convert(process->capture->clocks, cpu, sched.last_ran_ns)
		: was_just_seen(thread) ? INFINITY
					: NAN;
	if (thread->seen_at > 0 && sample->call.id == CALL_FUTEX)
		note_wake_site(process, sample->registers.pc);
	if (sample->state == THREAD_EXITED)
		drop_stack(sample, MISSING_EXITED);
	else if (thread->seen_at > 0 && !sample->continues)
		thread_note_movement(thread);
	thread_deliver(thread, sample);
}

// Job control and renaming change a thread without its running.
static void keep(struct live_thread *thread)
{
	const struct sample *last = thread->last;
	if (last->state == THREAD_PARKED && thread->stat_read_at >= thread->moved_at)
		return;
	struct sample sample = sample_following(last, now_of(thread));
	read_stat(thread, &sample);
	if (sample.state == THREAD_EXITED)
		drop_stack(&sample, MISSING_EXITED);
	thread_deliver(thread, &sample);
}

struct sample procfs_peek(struct live_thread *thread)
{
	struct sample sample = thread_begin_sample(thread);
	// One that has been woken, and may own a lock already, has the same counters until it runs.
	bool in_call = thread_read_call(thread, &sample.call, &sample.registers);
	sample.blocked = thread_read_counters(thread, &sample.counters) && in_call;
	return sample;
}

// Our own stop costs a blocked thread two time slices: one to stop, and one to block again. If it
// is preempted on the way, as a nice thread often is, it takes more but still sleeps only twice.
enum stop_return procfs_sample_returned(struct live_thread *thread)
{
	const struct sample *last = thread->last;
	struct sample now = procfs_peek(thread);
	int sp = thread->process->live->target.arch->stack_pointer;
	if (now.counters.slices - last->counters.slices > 2 &&
	    !(last->sleeps && thread_count_sleeps(thread) == last->sleeps + 1 + now.blocked))
		return RETURN_ELSEWHERE;
	if (!now.blocked)
		return RETURN_PENDING;
	if (now.registers.value[sp] != last->registers.value[sp] ||
	    memcmp(now.call.args, last->call.args, 3 * sizeof(*now.call.args)) != 0)
		return RETURN_ELSEWHERE;
	struct sample sample = sample_following(last, now.time);
	sample.counters = now.counters;
	sample.too_late = last->too_late;
	thread_deliver(thread, &sample);
	return RETURN_DELIVERED;
}

// Whether it is still in the wait in which we stopped it, or has had no CPU to get back there.
static bool has_resumed(struct live_thread *thread, struct counters now)
{
	static const uint64_t WAY_BACK_NS = 200000;
	enum stop_return where = procfs_sample_returned(thread);
	if (where != RETURN_PENDING || now.run_ns - thread->last->counters.run_ns > WAY_BACK_NS ||
	    (now.slices - thread->last->counters.slices > 1 && now.lacks_times))
		return where == RETURN_DELIVERED;
	struct sample sample = sample_following(thread->last, now_of(thread));
	sample.stopped = true;
	thread_deliver(thread, &sample);
	return true;
}

static void sample_state_alone(struct live_thread *thread, enum missing_stack why)
{
	struct sample sample = thread_begin_sample(thread);
	if (!thread_read_counters(thread, &sample.counters))
		sample.counters.lacks_times = true;
	read_stat(thread, &sample);
	drop_stack(&sample, sample.state == THREAD_RUNNING ? why : MISSING_NO_CALL);
	thread_deliver(thread, &sample);
}

void procfs_sample(struct live_thread *thread, bool afresh, enum missing_stack why)
{
	const struct sample *last = thread->last;
	if (last && last->state == THREAD_EXITED)
		return;
	if (thread->process->hides_calls) {
		sample_state_alone(thread, why);
		return;
	}
	struct counters before = {0};
	bool was_blocked = thread_read_counters(thread, &before) && last && last->blocked &&
			   (!last->too_late || last->time == now_of(thread));
	bool stayed = was_blocked && (last->stopped ? has_resumed(thread, before)
						    : counters_stood_still(last->counters, before));
	if (stayed && !afresh) {
		if (!thread->last->stopped)
			keep(thread);
		return;
	}
	struct sample sample = thread_begin_sample(thread);
	sample.counters = before;
	sample.continues = stayed;
	if (thread_read_call(thread, &sample.call, &sample.registers)) {
		sample_copy_stack(&sample, &thread->process->live->target, thread->stack_bytes);
		// A copy is whole if the thread's counters are the same before and after it.
		sample.torn = !thread_read_counters(thread, &sample.counters) ||
			      !counters_stood_still(before, sample.counters);
		if (!sample.torn) {
			procfs_deliver_blocked(thread, &sample);
			return;
		}
	}
	procfs_describe_running(thread, &sample);
	drop_stack(&sample, why);
	thread_deliver(thread, &sample);
}

static void deliver_early(struct live_thread *thread, struct early_sample *early)
{
	thread_spare_if_fragile(thread, &early->sample.call, early->sample.registers.pc);
	apply_stat(thread, &early->stat, &early->sample);
	thread_deliver(thread, &early->sample);
}

void procfs_sample_all(struct live_process *process)
{
	const struct capture *capture = process->capture;
	bool sleepers_slept = process_clock_shows_rest(process);
	if (!sleepers_slept)
		threads_list(process);
	struct read_ahead *ahead =
		capture->now == capture->first_pass ? read_ahead_start(process) : NULL;
	for (size_t i = 0; i < process->threads.count; i++) {
		struct live_thread *thread = process->threads.at[i];
		struct early_sample early;
		if (read_ahead_take(ahead, i, &early))
			deliver_early(thread, &early);
		else if (sleepers_slept && thread_is_long_asleep(thread))
			keep(thread);
		else if (thread->caught_at != capture->now)
			procfs_sample(thread, false, process->running);
		thread->seen_at = capture->now;
		if (capture->now - thread->moved_at > IDLE_RING_S)
			thread_close_ring(thread);
	}
	read_ahead_stop(ahead);
}
