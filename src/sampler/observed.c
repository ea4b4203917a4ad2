#include "sampler/observed.h"

#include <fcntl.h>

#include "base/clock.h"
#include "sampler/stacks.h"

struct observed *sampler_process(const struct sampler *sampler, pid_t pid)
{
	vec_each (process, &sampler->processes)
		if ((*process)->live->target.pid == pid)
			return *process;
	return NULL;
}

struct observed *observed_create(struct sampler *sampler, struct live_target *live)
{
	struct observed *process = allocate(1, sizeof(*process));
	process->sampler = sampler;
	process->live = live;
	process_init(&process->state, &live->target, &sampler->options.symbols);
	process->unwinder = unwinder_create(&process->state.code);
	process->mapped_at = clock_now();
	return process;
}

struct error *observed_open(struct sampler *sampler, pid_t id, struct observed **ret)
{
	struct live_target *live;
	struct error *error = live_target_open(id, &live);
	if (error)
		return error;
	*ret = observed_create(sampler, live);
	(*ret)->state.host = &sampler->machine;
	return NULL;
}

static void retire(struct sampler *sampler, struct task *task)
{
	sampler->descriptors_left += (task->activity_fd >= 0) + (task->call_fd >= 0);
	task_retire(task);
}

void observed_close(struct sampler *sampler, struct observed *process)
{
	vec_each (task, &process->state.tasks)
		retire(sampler, *task);
	process->state.tasks.count = 0;
	stacks_forget(process);
	sought_destroy(process->sought);
	unwinder_destroy(process->unwinder);
	process_deinit(&process->state);
	vec_free(&process->tids);
	vec_free(&process->running);
	vec_free(&process->recent);
	free(process->stop_warning);
	free(process);
}

static struct task *meet(struct observed *process, pid_t tid)
{
	struct task *task = task_create(&process->state, tid);
	if (process->live->foreign_ids) {
		AUTO_FREE char *status =
			proc_read_all(process->live->task_fd, MAX_PROC_TEXT, "%d/status", tid);
		task->sample.inner_tid = status ? proc_inner_id(status) : 0;
	}
	return task;
}

static int compare_tasks(const void *a, const void *b)
{
	return COMPARE((*(struct task *const *)a)->sample.tid,
		       (*(struct task *const *)b)->sample.tid);
}

size_t observed_meet_threads(struct observed *process)
{
	struct process_state *state = &process->state;
	size_t known = state->tasks.count, next = 0;
	proc_list(process->live->task_fd, &process->tids);
	vec_each (tid, &process->tids) {
		while (next < known && state->tasks.at[next]->sample.tid < *tid)
			next++;
		if (next == known || state->tasks.at[next]->sample.tid != *tid)
			vec_push(&state->tasks, meet(process, *tid));
	}
	if (state->tasks.count > known)
		vec_sort(&state->tasks, compare_tasks);
	return state->tasks.count - known;
}

void observed_list_threads(struct sampler *sampler, struct observed *process)
{
	observed_meet_threads(process);
	const pid_list *tids = &process->tids;
	size_t kept = 0, next = 0;
	vec_each (task, &process->state.tasks) {
		while (next < tids->count && tids->at[next] < (*task)->sample.tid)
			next++;
		if (next < tids->count && tids->at[next] == (*task)->sample.tid)
			process->state.tasks.at[kept++] = *task;
		else
			retire(sampler, *task);
	}
	process->state.tasks.count = kept;
}

bool observed_remap(struct sampler *sampler, struct observed *process)
{
	if (process->mapped_at >= sampler->now)
		return false;
	double start = clock_now();
	// On failure the old map stays, and the next look finds out what became of the process.
	error_destroy(target_refresh(process->state.target));
	process->mapped_at = clock_now();
	process->mapping_cost_s = process->mapped_at - start;
	return true;
}

bool observed_may_stop(const struct sampler *sampler, const struct observed *process)
{
	return sampler->options.stop != STOP_NONE && !process->followed && !process->stops_barred;
}

void observed_check_tracer(struct observed *process, pid_t tid, bool refused)
{
	AUTO_FREE char *status =
		proc_read_all(process->live->task_fd, MAX_PROC_TEXT, "%d/status", tid);
	if (!status || !proc_field(status, "VmSize")) // an exiting thread refuses too
		return;
	pid_t tracer = (pid_t)proc_number(status, "TracerPid", 0), pid = process->live->target.pid;
	AUTO_FREE char *its_status =
		tracer ? proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/status", tracer) : NULL;
	tracer = its_status ? (pid_t)proc_number(its_status, "Tgid", tracer) : 0;
	free(process->stop_warning);
	process->stop_warning = NULL;
	struct proc_stat stat;
	if (tracer && tracer != getpid() && host_stat(&live_host, tracer, &stat))
		process->stop_warning = format_string(
			"pid %d (%s) is tracing process %d, so lockwatch stopped no thread and "
			"running threads have no stack; detach it to see them",
			tracer, stat.name, pid);
	else if (refused && !tracer)
		process->stop_warning = format_string(
			"ptrace was refused for thread %d of process %d, so it has no stack; "
			"another tracer may have had it, or a seccomp filter forbids ptrace",
			tid, pid);
	process->stops_barred = process->stop_warning && !refused;
}
