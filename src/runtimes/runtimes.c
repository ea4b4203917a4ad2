#include "runtimes/runtimes.h"

#include "runtimes/runtime.h"

#define RUNTIME(name) extern const struct runtime name;
#include "runtimes/runtimes.def"

static const struct runtime *const runtimes[] = {
#define RUNTIME(name) &(name),
#include "runtimes/runtimes.def"
};

static bool is_in(const struct runtime *runtime, struct process_state *process,
		  const struct module *module)
{
	uint64_t found;
	if (code_recall(&process->code, runtime, module->start, &found))
		return found;
	return code_remember(&process->code, runtime, module->start,
			     runtime->detect(process, module));
}

bool runtime_moves_between_threads(struct process_state *process)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		vec_each (module, &process->target->modules)
			if (runtimes[i]->moves_between_threads &&
			    is_in(runtimes[i], process, module))
				return true;
	return false;
}

// The runtime with waits of its own whose code that frame runs, or NULL.
static const struct runtime *runtime_at(const struct site *site, unsigned frame)
{
	const struct module *module = task_module(site->task, frame);
	for (size_t i = 0; module && i < ARRAY_SIZE(runtimes); i++)
		if (runtimes[i]->explain_wait && is_in(runtimes[i], site->process, module))
			return runtimes[i];
	return NULL;
}

// Asks the runtime that called libc. Without names, its frame is a little way further out.
static bool refine(const struct site *site, struct wait *wait)
{
	enum { LIBC_FRAMES = 3 };
	const struct task *task = site->task;
	for (unsigned at = site->frame + 1;
	     at <= site->frame + LIBC_FRAMES + 1 && at < task->trace.frames.count; at++) {
		const struct runtime *runtime = runtime_at(site, at);
		if (runtime && runtime->explain_wait(site, at, wait)) {
			wait->explained_by = runtime;
			return true;
		}
		if (runtime || task_module(task, at) != task_module(task, 0))
			break;
	}
	return false;
}

static bool recognise_awake(const struct site *site, struct wait *ret)
{
	enum { SEARCHED_FRAMES = 6 };
	if (site->task->sample.call.id != CALL_NONE && site->task->sample.call.id != CALL_FUTEX)
		return false;
	for (unsigned at = 0; at < SEARCHED_FRAMES && at < site->task->trace.frames.count; at++) {
		const struct runtime *runtime = runtime_at(site, at);
		if (runtime && runtime->recognise_awake &&
		    runtime->recognise_awake(site, at, ret)) {
			ret->family = &runtime_waits;
			ret->explained_by = runtime;
			return true;
		}
	}
	return false;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	wait->explained_by->list_holders(wait, image, ret);
}

const struct lock_family runtime_waits = {
	.recognise_nameless = recognise_awake, .refine = refine, .read = inspect};
