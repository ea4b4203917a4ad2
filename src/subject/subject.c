#include "subject/subject.h"

#include <string.h>

enum { FIRST_COPY_LIMIT = 32 * 1024 };

void subject_init(struct subject *subject, struct target *target,
		  const struct symbol_options *options)
{
	subject->target = target;
	subject->symbols = symbols_create(target, options);
	code_init(&subject->code, target, subject->symbols);
}

void subject_deinit(struct subject *subject)
{
	vec_each (task, &subject->tasks)
		task_retire(*task);
	vec_free(&subject->tasks);
	for (size_t i = 0; i < MAX_DEPARTED; i++)
		stack_release(subject->departed[i].stack);
	code_deinit(&subject->code);
	symbols_destroy(subject->symbols);
	target_destroy(subject->target);
}

struct task *task_create(struct subject *subject, pid_t tid)
{
	struct task *task = allocate(1, sizeof(*task));
	task->subject = subject;
	task->tid = task->inner_tid = tid;
	task->activity_fd = task->call_fd = -1;
	task->copy_limit = FIRST_COPY_LIMIT;
	task->parked_since = NAN;
	return task;
}

void task_retire(struct task *task)
{
	struct subject *subject = task->subject;
	struct departed *departed = &subject->departed[subject->departed_count++ % MAX_DEPARTED];
	stack_release(departed->stack);
	*departed = (struct departed){task->tid, task->inner_tid, "", task->stack};
	memcpy(departed->name, task->name, sizeof(departed->name));

	close_descriptor(&task->activity_fd);
	close_descriptor(&task->call_fd);
	stack_copy_deinit(&task->copy);
	vec_free(&task->glimpses);
	vec_free(&task->verdicts);
	vec_free(&task->trace.frames);
	free(task->doing);
	free(task);
}

static int locate_task(const void *tid, const void *task)
{
	return COMPARE(*(const pid_t *)tid, (*(struct task *const *)task)->tid);
}

struct task *subject_task(const struct subject *subject, pid_t tid)
{
	if (!subject->tasks.count)
		return NULL;
	struct task **found = bsearch(&tid, subject->tasks.at, subject->tasks.count,
				      sizeof(*subject->tasks.at), locate_task);
	return found ? *found : NULL;
}

struct task *subject_inner_task(const struct subject *subject, pid_t inner_tid)
{
	struct task *same = subject_task(subject, inner_tid);
	if (same && same->inner_tid == inner_tid)
		return same;
	vec_each (task, &subject->tasks)
		if ((*task)->inner_tid == inner_tid)
			return *task;
	return NULL;
}

const struct departed *subject_departed(const struct subject *subject, pid_t inner_tid)
{
	for (size_t age = 1; age <= subject->departed_count && age <= MAX_DEPARTED; age++) {
		const struct departed *departed =
			&subject->departed[(subject->departed_count - age) % MAX_DEPARTED];
		if (departed->inner_tid == inner_tid)
			return departed;
	}
	return NULL;
}

bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size)
{
	return stack_copy_read(&task->copy, address, buffer, size) ||
	       target_read(task->subject->target, address, buffer, size);
}

const uint8_t *task_glimpse(const struct task *task, const struct wait *lock)
{
	vec_each (glimpse, &task->glimpses)
		if (glimpse->address == lock->address && glimpse->size == wait_image_size(lock))
			return glimpse->image;
	return NULL;
}
