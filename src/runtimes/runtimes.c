#include "runtimes/runtimes.h"

#include "base/text.h"
#include "runtimes/runtime.h"

#define RUNTIME(name) extern const struct runtime name;
#include "runtimes/runtimes.def"

static const struct runtime *const runtimes[] = {
#define RUNTIME(name) &(name),
#include "runtimes/runtimes.def"
};

// Moves it from those that were known, or else looks for it.
static void seek(struct process_state *process, const struct runtime *runtime,
		 const struct module *module, runtime_list *known)
{
	vec_each (found, known)
		if (found->runtime == runtime && found->start == module->start) {
			vec_push(&process->runtimes, *found);
			found->close = NULL;
			return;
		}
	if ((module->main || name_matches(module->name, runtime->modules)) &&
	    runtime->detect(process, module))
		vec_push(&process->runtimes,
			 (struct found_runtime){runtime, module->start,
						runtime->open ? runtime->open(process, module)
							      : NULL,
						runtime->close});
}

const runtime_list *runtimes_of(struct process_state *process)
{
	if (process->runtimes_generation == process->target->generation + 1)
		return &process->runtimes;
	process->runtimes_generation = process->target->generation + 1;
	runtime_list known = process->runtimes;
	process->runtimes = (runtime_list){0};
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		vec_each (module, &process->target->modules)
			seek(process, runtimes[i], module, &known);
	runtimes_close(&known);
	return &process->runtimes;
}

const struct found_runtime *scheduler_of(struct process_state *process)
{
	const runtime_list *all = runtimes_of(process);
	vec_each (found, all)
		if (found->runtime->scheduler && !found->runtime->why_unread(found->state))
			return found;
	return NULL;
}

bool runtime_moves_between_threads(struct process_state *process)
{
	const runtime_list *all = runtimes_of(process);
	vec_each (found, all)
		if (found->runtime->moves_between_threads)
			return true;
	return false;
}

uint64_t runtimes_fatal_signals(struct process_state *process)
{
	const runtime_list *all = runtimes_of(process);
	uint64_t signals = 0;
	vec_each (found, all)
		if (found->runtime->fatal_signals)
			signals |= found->runtime->fatal_signals(found->state);
	return signals;
}

void runtimes_meet_sample(struct process_state *process, const struct sample *sample)
{
	const runtime_list *all = runtimes_of(process);
	vec_each (found, all)
		if (found->runtime->meet_sample)
			found->runtime->meet_sample(found->state, sample);
}

void runtimes_extend_trace(struct process_state *process, const struct sample *sample,
			   struct trace *trace)
{
	const runtime_list *all = runtimes_of(process);
	vec_each (found, all)
		if (found->runtime->extend_trace)
			found->runtime->extend_trace(found->state, sample, trace);
}

void runtimes_name_thread(struct task *task)
{
	const runtime_list *all = runtimes_of(task->process);
	vec_each (found, all)
		if (found->runtime->name_thread)
			found->runtime->name_thread(found->state, task, &task->guest);
}

// Two runtimes may call each other in one thread. Each gives its frames in order.
static void interleave(struct guest *guest, size_t first_new)
{
	struct guest_frame *frames = guest->frames.at;
	for (size_t i = first_new; i < guest->frames.count; i++) {
		struct guest_frame moved = frames[i];
		size_t at = i;
		for (; at && frames[at - 1].native > moved.native; at--)
			frames[at] = frames[at - 1];
		frames[at] = moved;
	}
}

void runtimes_read_thread(struct task *task)
{
	const runtime_list *all = runtimes_of(task->process);
	vec_each (found, all) {
		size_t first_new = task->guest.frames.count;
		if (found->runtime->read_thread)
			found->runtime->read_thread(found->state, task, &task->guest);
		interleave(&task->guest, first_new);
	}
}

// The runtime with waits of its own whose code that frame runs, or NULL.
static const struct runtime *runtime_at(const struct site *site, unsigned frame)
{
	const runtime_list *all = runtimes_of(site->process);
	const struct module *module = all->count ? task_module(site->task, frame) : NULL;
	vec_each (found, all)
		if (module && found->start == module->start && found->runtime->explain_wait)
			return found->runtime;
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

static bool explain_nap(const struct site *site, struct wait *ret)
{
	const runtime_list *all = runtimes_of(site->process);
	vec_each (found, all)
		if (found->runtime->explain_nap && found->runtime->explain_nap(site, ret))
			return true;
	return false;
}

static bool recognise_awake(const struct site *site, struct wait *ret)
{
	enum { SEARCHED_FRAMES = 6 };
	if (site->task->sample.call.id != CALL_NONE && site->task->sample.call.id != CALL_FUTEX)
		return explain_nap(site, ret);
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

static void revisit(const struct task *task, struct wait *wait)
{
	if (wait->explained_by->revisit_wait)
		wait->explained_by->revisit_wait(task, wait);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	wait->explained_by->list_holders(wait, image, ret);
}

const struct lock_family runtime_waits = {.recognise_nameless = recognise_awake,
					  .refine = refine,
					  .revisit = revisit,
					  .read = inspect};
