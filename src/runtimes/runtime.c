#include "runtimes/runtime.h"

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

// Asks the runtime that called libc. Without names, its frame is a little way further out.
static bool refine(const struct site *site, struct wait *wait)
{
	enum { LIBC_FRAMES = 3 };
	const struct trace *trace = &site->task->trace;
	const struct module *libc = target_module(site->process->target, trace->frames.at[0].pc),
			    *module = libc;
	for (unsigned at = site->frame + 1;
	     module == libc && at <= site->frame + LIBC_FRAMES + 1 && at < trace->frames.count;
	     at++) {
		module = target_module(site->process->target, trace->frames.at[at].pc);
		for (size_t i = 0; module && i < ARRAY_SIZE(runtimes); i++) {
			if (!runtimes[i]->explain_wait ||
			    !is_in(runtimes[i], site->process, module))
				continue;
			if (!runtimes[i]->explain_wait(site, at, wait))
				return false;
			wait->explained_by = runtimes[i];
			return true;
		}
	}
	return false;
}

static bool recognise_awake(const struct site *site, struct wait *ret)
{
	enum { SEARCHED_FRAMES = 6 };
	const struct trace *trace = &site->task->trace;
	if (site->task->sample.call.id != CALL_NONE && site->task->sample.call.id != CALL_FUTEX)
		return false;
	for (unsigned at = 0; at < SEARCHED_FRAMES && at < trace->frames.count; at++) {
		const struct module *module =
			target_module(site->process->target, trace->frames.at[at].pc);
		for (size_t i = 0; module && i < ARRAY_SIZE(runtimes); i++) {
			if (runtimes[i]->recognise_awake &&
			    is_in(runtimes[i], site->process, module) &&
			    runtimes[i]->recognise_awake(site, at, ret)) {
				ret->family = &runtime_waits;
				ret->explained_by = runtimes[i];
				return true;
			}
		}
	}
	return false;
}

static void inspect(struct process_state *process, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	wait->explained_by->list_holders(process, wait, image, ret);
}

const struct lock_family runtime_waits = {
	.recognise_nameless = recognise_awake, .refine = refine, .read = inspect};
