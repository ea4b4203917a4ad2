#include "process/state.h"

#include <string.h>

enum { FIRST_COPY_LIMIT = 32 * 1024 };

void process_init(struct process_state *process, struct target *target,
		  const struct symbol_options *options)
{
	process->target = target;
	process->symbols = symbols_create(target, options);
	code_init(&process->code, target, process->symbols);
}

void process_deinit(struct process_state *process)
{
	vec_each (task, &process->tasks)
		task_retire(*task);
	vec_free(&process->tasks);
	for (size_t i = 0; i < MAX_DEPARTED; i++)
		stack_release(process->departed[i].stack);
	code_deinit(&process->code);
	symbols_destroy(process->symbols);
	target_destroy(process->target);
}

struct task *task_create(struct process_state *process, pid_t tid)
{
	struct task *task = allocate(1, sizeof(*task));
	task->process = process;
	task->sample.tid = task->sample.inner_tid = tid;
	task->activity_fd = task->call_fd = -1;
	task->copy_limit = FIRST_COPY_LIMIT;
	task->parked_since = NAN;
	return task;
}

void task_retire(struct task *task)
{
	struct process_state *process = task->process;
	struct departed *departed = &process->departed[process->departed_count++ % MAX_DEPARTED];
	stack_release(departed->stack);
	*departed = (struct departed){task->sample.tid, task->sample.inner_tid, "", task->stack};
	memcpy(departed->name, task->name, sizeof(departed->name));

	close_descriptor(&task->activity_fd);
	close_descriptor(&task->call_fd);
	stack_copy_deinit(&task->sample.copy);
	vec_free(&task->glimpses);
	vec_free(&task->verdicts);
	vec_free(&task->trace.frames);
	free(task->doing);
	free(task);
}

static int locate_task(const void *tid, const void *task)
{
	return COMPARE(*(const pid_t *)tid, (*(struct task *const *)task)->sample.tid);
}

struct task *process_task(const struct process_state *process, pid_t tid)
{
	if (!process->tasks.count)
		return NULL;
	struct task **found = bsearch(&tid, process->tasks.at, process->tasks.count,
				      sizeof(*process->tasks.at), locate_task);
	return found ? *found : NULL;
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

const uint8_t *task_glimpse(const struct task *task, const struct wait *lock)
{
	vec_each (glimpse, &task->glimpses)
		if (glimpse->address == lock->address && glimpse->size == wait_image_size(lock))
			return glimpse->image;
	return NULL;
}
