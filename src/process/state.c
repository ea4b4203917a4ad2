#include "process/state.h"

#include <string.h>

#include "base/clock.h"
#include "process/stacks.h"
#include "target/modules.h"
#include "unwind/unwind.h"

void process_init(struct process_state *process, struct target *target,
		  const struct symbol_options *options)
{
	process->target = target;
	process->symbols = symbols_create(target, options);
	code_init(&process->code, target, process->symbols);
	process->unwinder = unwinder_create(&process->code);
	process->stacks = stack_cache_create(&process->code);
	process->mapped_at = clock_now();
}

void task_destroy(struct task *task)
{
	if (!task)
		return;
	struct sample sample = task->sample;
	sample_deinit(&sample);
	stack_release(task->stack);
	vec_free(&task->holds);
	vec_free(&task->guest.frames);
	trace_deinit(&task->trace);
	free(task->doing);
	free(task);
}

void runtimes_close(runtime_list *runtimes)
{
	vec_each (found, runtimes)
		if (found->close)
			found->close(found->state);
	vec_free(runtimes);
}

void process_deinit(struct process_state *process)
{
	vec_each (task, &process->tasks)
		task_destroy(*task);
	vec_free(&process->tasks);
	for (size_t i = 0; i < MAX_DEPARTED; i++)
		stack_release(process->departed[i].stack);
	process_close_target(process);
}

void process_close_target(struct process_state *process)
{
	runtimes_close(&process->runtimes);
	stack_cache_destroy(process->stacks);
	unwinder_destroy(process->unwinder);
	code_deinit(&process->code);
	symbols_destroy(process->symbols);
	target_destroy(process->target);
}

bool process_remap(struct process_state *process, double since)
{
	if (process->mapped_at >= since)
		return false;
	double start = clock_now();
	// On failure the old map stays, and the next pass finds out what became of the process.
	error_destroy(target_refresh(process->target));
	process->mapped_at = clock_now();
	process->mapping_cost_s = process->mapped_at - start;
	return true;
}

size_t process_task_index(const struct process_state *process, pid_t tid)
{
	size_t low = 0;
	for (size_t high = process->tasks.count; low < high;) {
		size_t middle = (low + high) / 2;
		if (process->tasks.at[middle]->sample.tid < tid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct task *process_task(const struct process_state *process, pid_t tid)
{
	size_t at = process_task_index(process, tid);
	return at < process->tasks.count && process->tasks.at[at]->sample.tid == tid
		       ? process->tasks.at[at]
		       : NULL;
}

struct task *process_new_task(struct process_state *process, const struct sample *sample)
{
	struct task *task = reallocate(NULL, 1, sizeof(*task));
	memcpy(task, &(struct task){.sample = *sample, .process = process}, sizeof(*task));
	__auto_type tasks = &process->tasks;
	size_t at = process_task_index(process, sample->tid);
	if (at == tasks->count || tasks->at[at]->sample.tid != task->sample.tid) {
		vec_push(tasks, NULL);
		memmove(tasks->at + at + 1, tasks->at + at, (tasks->count - at - 1) * sizeof(task));
	}
	return tasks->at[at] = task;
}

void process_retire_task(struct task *task)
{
	struct process_state *process = task->process;
	struct departed *departed = &process->departed[process->departed_count++ % MAX_DEPARTED];
	stack_release(departed->stack);
	*departed = (struct departed){task->sample.tid, task->sample.inner_tid, "",
				      stack_retain(task->stack)};
	memcpy(departed->name, task->sample.name, sizeof(departed->name));
	size_t at = process_task_index(process, task->sample.tid);
	memmove(process->tasks.at + at, process->tasks.at + at + 1,
		(--process->tasks.count - at) * sizeof(task));
	task_destroy(task);
}

struct task *process_inner_task(const struct process_state *process, pid_t inner_tid)
{
	struct task *same = process_task(process, inner_tid);
	if (same && same->sample.inner_tid == inner_tid)
		return same;
	vec_each (task, &process->tasks)
		if ((*task)->sample.inner_tid == inner_tid)
			return *task;
	return NULL;
}

const struct departed *process_departed(const struct process_state *process, pid_t inner_tid)
{
	for (size_t age = 1; age <= process->departed_count && age <= MAX_DEPARTED; age++) {
		const struct departed *departed =
			&process->departed[(process->departed_count - age) % MAX_DEPARTED];
		if (departed->inner_tid == inner_tid)
			return departed;
	}
	return NULL;
}

bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size)
{
	return stack_copy_read(&task->sample.copy, address, buffer, size) ||
	       target_read(task->process->target, address, buffer, size);
}
