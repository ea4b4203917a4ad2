#include "sampler/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/intern.h"
#include "locks/families.h"
#include "sampler/capture.h"
#include "sampler/cpu_clocks.h"
#include "sampler/follow.h"
#include "sampler/picture.h"
#include "sampler/stacks.h"
#include "sampler/stillness.h"

enum { SPARE_DESCRIPTORS = 256, MAX_DESCRIPTORS = 65536 };
enum { LOOKS_WHILE_SETTLING = 8, PROOF_ATTEMPTS = 6, EXEC_ATTEMPTS = 200, LOOKS_ACROSS_EXEC = 4 };
static const double RECHECK_S = 1, EXEC_PAUSE_S = 0.005, LONGEST_PAUSE_S = 0.25;

const char *stop_policy_name(enum stop_policy policy)
{
	static const char *const names[] = {
		[STOP_AUTO] = "auto", [STOP_ALL] = "all", [STOP_NONE] = "none"};
	return names[policy];
}

struct sampler *sampler_create(const struct sampler_options *options)
{
	struct sampler *sampler = allocate(1, sizeof(*sampler));
	sampler->options = *options;
	sampler->clocks = cpu_clocks_create();
	sampler->machine = live_host;
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		sampler->descriptors_left = (limit.rlim_cur < MAX_DESCRIPTORS ? (long)limit.rlim_cur
									      : MAX_DESCRIPTORS) -
					    SPARE_DESCRIPTORS;
	struct utsname system;
	if (uname(&system) == 0)
		sampler->host = intern(system.nodename);
	return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	vec_each (process, &sampler->processes)
		observed_close(sampler, *process);
	vec_free(&sampler->processes);
	follow_forget(sampler);
	fd_index_clear(&sampler->machine);
	history_forget(sampler);
	lock_names_forget(sampler);
	cpu_clocks_destroy(sampler->clocks);
	stack_copy_deinit(&sampler->scratch);
	error_destroy(sampler->last_loss);
	vec_each (miss, &sampler->lock_misses)
		error_destroy(*miss);
	vec_free(&sampler->lock_misses);
	free(sampler);
}

void sampler_set_stop(struct sampler *sampler, enum stop_policy stop)
{
	sampler->options.stop = stop;
}

static void make_room(const struct sampler *sampler, const struct observed *process)
{
	enum { BYTES_PER_THREAD = 5000 };
	struct proc_stat stat;
	if (!proc_read_stat(process->live->task_fd, process->live->target.pid, &stat))
		return;
	memory_expect((size_t)stat.threads * BYTES_PER_THREAD);
	// Once we have threads, each growth of the descriptor table waits for an RCU grace period.
	long wanted =
		stat.threads < sampler->descriptors_left ? stat.threads : sampler->descriptors_left;
	AUTO_CLOSE int highest = fcntl(process->live->proc_fd, F_DUPFD_CLOEXEC, (int)wanted + 64);
}

static struct error *open_patiently(struct sampler *sampler, pid_t id, struct observed **ret)
{
	for (int attempt = 1;; attempt++) {
		struct error *error = observed_open(sampler, id, ret);
		if (!error || error->code != EAGAIN || attempt == EXEC_ATTEMPTS)
			return error;
		error_destroy(error);
		clock_sleep_until(clock_now() + EXEC_PAUSE_S);
	}
}

struct error *sampler_attach(struct sampler *sampler, pid_t id)
{
	struct observed *process;
	struct error *error = open_patiently(sampler, id, &process);
	if (error)
		return error;
	if (sampler_process(sampler, process->live->target.pid)) {
		observed_close(sampler, process);
		return NULL;
	}
	make_room(sampler, process);
	vec_push(&sampler->processes, process);
	return NULL;
}

// The process to go on with: the same one, its successor after an exec, or NULL.
static struct observed *renew(struct sampler *sampler, struct observed *process)
{
	enum live_status status = live_target_check(process->live);
	if (status == LIVE_SAME)
		return process;
	pid_t pid = process->live->target.pid;
	struct observed *successor = NULL;
	struct error *error =
		status == LIVE_EXECED ? open_patiently(sampler, pid, &successor) : NULL;
	// Our old descriptor proves that the id has not gone to a stranger meanwhile.
	if (successor && live_target_check(process->live) == LIVE_EXITED) {
		observed_close(sampler, successor);
		successor = NULL;
	}
	if (successor) {
		successor->followed = process->followed;
		successor->descendant = process->descendant;
		successor->needed_until = process->needed_until;
	} else if (!process->followed) {
		error_destroy(sampler->last_loss);
		sampler->last_loss = error && error->code != ESRCH
					     ? error_create(error->code, "%s", error->message)
					     : error_create(ESRCH, "process %d (%s) has exited",
							    pid, process->live->name);
	}
	error_destroy(error);
	observed_close(sampler, process);
	return successor;
}

static struct error *renew_processes(struct sampler *sampler)
{
	size_t kept = 0;
	vec_each (process, &sampler->processes) {
		struct observed *current = renew(sampler, *process);
		if (current)
			sampler->processes.at[kept++] = current;
	}
	sampler->processes.count = kept;
	if (kept && !sampler->processes.at[0]->followed)
		return NULL;
	return sampler->last_loss
		       ? error_create(sampler->last_loss->code, "%s", sampler->last_loss->message)
		       : error_create(ESRCH, "no process to look at");
}

bool sampler_has_target(struct sampler *sampler)
{
	vec_each (process, &sampler->processes)
		if (!(*process)->followed && live_target_check((*process)->live) != LIVE_EXITED)
			return true;
	return false;
}

static struct error *capture(struct sampler *sampler, struct observed *process)
{
	stacks_take_arrivals(process);
	// A large map is slow to read, and the target cannot mmap meanwhile.
	if (sampler->now - process->mapped_at > fmax(RECHECK_S, 200 * process->mapping_cost_s))
		observed_remap(sampler, process);
	if (sampler->options.stop != STOP_NONE && !process->followed &&
	    sampler->now - process->tracer_checked_at > (process->stop_warning ? 0 : RECHECK_S)) {
		observed_check_tracer(process, process->live->reader, false);
		process->tracer_checked_at = sampler->now;
	}
	process->stop_timeouts = 0;
	stillness_check(sampler, process);
	if (!process->still)
		observed_list_threads(sampler, process);
	capture_blocked(sampler, process);
	struct error *error = capture_running(sampler, process);
	capture_drop_later_waits(process);
	vec_each (each, &process->state.tasks)
		if ((*each)->fresh && (*each)->stopped_by_us)
			revisit_wait(*each, &(*each)->wait);
	return error;
}

static struct snapshot *retake(struct sampler *sampler, struct snapshot *old)
{
	snapshot_release(old);
	sampler->unswept.count = 0;
	return picture_take(sampler);
}

// Takes the picture, and again as long as its waits lead into processes that it lacks.
static struct snapshot *explore(struct sampler *sampler)
{
	double work = work_done();
	sampler->follow_cut = false;
	struct snapshot *snapshot = retake(sampler, NULL);
	for (;;) {
		size_t known = sampler->processes.count;
		follow_holders(sampler, snapshot);
		if (sampler->processes.count == known)
			break;
		// Only a stop can fail, and these are never stopped.
		for (; known < sampler->processes.count; known++)
			error_destroy(capture(sampler, sampler->processes.at[known]));
		snapshot = retake(sampler, snapshot);
	}
	while (follow_prove(sampler, snapshot))
		snapshot = retake(sampler, snapshot);
	while (follow_prune(sampler, snapshot, work))
		snapshot = retake(sampler, snapshot);
	return snapshot;
}

struct frozen_look {
	struct sampler *sampler;
	struct snapshot *snapshot;
};

static void look_frozen(struct stopper *stopper, void *context)
{
	struct frozen_look *look = context;
	capture_frozen(look->sampler, stopper);
	look->snapshot = retake(look->sampler, NULL);
	vec_each (process, &look->sampler->processes)
		vec_each (task, &(*process)->state.tasks)
			(*task)->sample.held = false;
}

static struct error *look_once(struct sampler *sampler, bool freeze, struct snapshot **ret)
{
	struct error *error = renew_processes(sampler);
	sampler->now = clock_now();
	if (sampler->first_look == 0)
		sampler->first_look = sampler->now;
	fd_index_begin_pass(&sampler->machine, sampler->now);
	if (!error)
		follow_children(sampler);
	// Before a freeze too: it loads the symbols, and reads the parked times that a stop erases.
	for (size_t i = 0; i < sampler->processes.count && !error; i++)
		error = capture(sampler, sampler->processes.at[i]);
	if (error)
		return error;
	struct frozen_look look = {sampler, explore(sampler)};
	capture_forget_instant(sampler);
	if (freeze) {
		sampler->hung_before_freeze = snapshot_has_hang(look.snapshot);
		snapshot_release(look.snapshot);
		error = stopper_run(look_frozen, &look);
	}
	if (!error)
		follow_warn(sampler, look.snapshot);
	*ret = error ? NULL : look.snapshot;
	return error;
}

static bool any_process_changed(struct sampler *sampler)
{
	vec_each (process, &sampler->processes)
		if (!(*process)->followed && !(*process)->descendant &&
		    live_target_check((*process)->live) != LIVE_SAME)
			return true;
	return false;
}

static struct error *look(struct sampler *sampler, bool freeze, struct snapshot **ret)
{
	for (int attempt = 1;; attempt++) {
		struct error *error = look_once(sampler, freeze, ret);
		// What we read of a process that exited or exec'd under us means nothing.
		if (error || !any_process_changed(sampler))
			return error;
		if (attempt == LOOKS_ACROSS_EXEC) {
			snapshot_drop_findings(*ret);
			snapshot_warn(*ret, "the target keeps calling exec, so this picture may "
					    "mix two programs and has no verdict");
			return NULL;
		}
		snapshot_release(*ret);
	}
}

// A signal that wakes one member for a moment spoils the proof of a real deadlock.
static struct error *prove_cycle(struct sampler *sampler, struct snapshot **ret)
{
	struct error *error = NULL;
	for (int attempt = 0; !error && sampler->unproven && attempt < PROOF_ATTEMPTS; attempt++) {
		snapshot_release(*ret);
		// When signals never leave them all at rest, only stopping them together proves it.
		bool freeze = sampler->options.stop == STOP_AUTO && attempt >= PROOF_ATTEMPTS / 2;
		error = look(sampler, freeze || sampler->options.stop == STOP_ALL, ret);
	}
	return error;
}

struct error *sampler_snapshot(struct sampler *sampler, struct snapshot **ret)
{
	return look(sampler, sampler->options.stop == STOP_ALL, ret) ?: prove_cycle(sampler, ret);
}

struct error *sampler_snapshot_at(struct sampler *sampler, double *when, struct snapshot **ret)
{
	struct error *error = capture_instant(sampler, when)
				      ?: look(sampler, sampler->options.stop == STOP_ALL, ret);
	capture_forget_instant(sampler);
	if (error || !sampler->unproven)
		return error;
	// Looking until a passing cycle has gone would hide the moments of worst contention.
	struct snapshot *later = snapshot_retain(*ret);
	error = prove_cycle(sampler, &later);
	if (error || snapshot_has_hang(later)) {
		snapshot_release(*ret);
		*ret = error ? NULL : later;
	} else {
		snapshot_release(later);
	}
	return error;
}

static bool anyone_waits_for_a_lock(const struct snapshot *snapshot)
{
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		if (lock->kind->role == ROLE_LOCK && lock->waiters.count)
			return true;
		// Only watching shows that a spinner stays in its wait for a thread that is gone.
		vec_each (holder, &lock->holders)
			if (holder->gone && lock->waiters.count &&
			    lock->waiters.at->actor->spinning)
				return true;
	}
	return false;
}

struct error *sampler_settle(struct sampler *sampler, struct snapshot **ret)
{
	double settle_s = sampler->options.settle_s;
	struct error *error =
		settle_s > 0 ? look(sampler, false, ret) : sampler_snapshot(sampler, ret);
	if (error || settle_s <= 0)
		return error;
	bool watch = anyone_waits_for_a_lock(*ret);
	if (!watch && sampler->options.stop != STOP_ALL)
		return NULL;
	double pause = fmin(settle_s / LOOKS_WHILE_SETTLING, LONGEST_PAUSE_S);
	double end = watch ? sampler->now + settle_s + 1e-6 : 0;
	for (bool last = false; !last;) {
		double next = fmin(clock_now() + pause, end);
		last = next >= end;
		clock_sleep_until(next);
		struct snapshot *later;
		error = last ? sampler_snapshot(sampler, &later) : look(sampler, false, &later);
		if (error) {
			// The evidence that we have is better than none.
			snapshot_warn(*ret, "%s; this is the last look before that",
				      error->message);
			error_destroy(error);
			break;
		}
		snapshot_release(*ret);
		*ret = later;
	}
	return NULL;
}
