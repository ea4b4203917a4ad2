#include "runtimes/cpython/stack.h"

#include <string.h>

#include "base/text.h"

static bool is_evaluator(const struct python *python, const struct task *task, size_t native)
{
	uint64_t address = task_address(task, native);
	return address >= python->evaluator.start && address < python->evaluator.end;
}

// In 3.9 each frame has a call of the evaluator to itself, and nothing else ties the two. A running
// thread's inner frames have changed since its native stack was copied, so the outer ones count.
static size_t frames_without_evaluator(const struct python *python, const struct task *task,
				       const struct python_thread *thread, size_t *first)
{
	size_t evaluators = 0;
	if (task->trace.end != TRACE_COMPLETE || thread->end != WALK_COMPLETE)
		return 0;
	for (*first = task->trace.frames.count; *first > 0 && evaluators < thread->frames.count;)
		evaluators += is_evaluator(python, task, --*first);
	return thread->frames.count - evaluators;
}

// The native frame, from this one outwards, that runs the Python frame.
static size_t host_of(const struct python *python, const struct task *task,
		      const struct python_frame *frame, size_t native)
{
	const struct trace_frame *natives = task->trace.frames.at;
	size_t last = task->trace.frames.count - 1;
	while (native < last && frame->anchor && natives[native + 1].sp <= frame->anchor)
		native++;
	for (size_t at = native; at <= last; at++)
		if (frame->anchor ? is_in_python(python, natives[at].pc)
				  : is_evaluator(python, task, at))
			return at;
	return last;
}

// The standard library's compiled modules, and what ctypes calls through.
static void find_companions(const struct task *task, struct guest *ret)
{
	size_t count = 0;
	for (size_t i = 0; i < task->trace.frames.count && count < ARRAY_SIZE(ret->companions);
	     i++) {
		const struct module *module = task_module(task, i);
		bool known = !module || module->name == ret->interpreter;
		for (size_t other = 0; !known && other < count; other++)
			known = module->name == ret->companions[other];
		if (!known && (strstr(module->path, "/lib-dynload/") ||
			       starts_with(module->name, "libffi"))) {
			ret->companions[count++] = module->name;
			symbols_fold(task->process->symbols, module->start);
		}
	}
}

const char *event_loop_of(const struct python_thread *thread)
{
	static const struct {
		const char *name, *files, *functions;
	} loops[] = {
		{"asyncio", "*/asyncio/base_events.py */asyncio/runners.py */uvloop/*",
		 "run run_forever run_until_complete"},
		{"Trio", "*/trio/_core/_run.py", "run"},
		{"gevent", "*/gevent/hub.py", "run"},
		{"Eventlet", "*/eventlet/hubs/hub.py", "run"},
		{"Twisted", "*/twisted/internet/base.py", "mainLoop"},
	};
	vec_each (frame, &thread->frames) {
		if (!starts_with(frame->name, "run") && !starts_with(frame->name, "main"))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(loops); i++)
			if (name_matches(frame->name, loops[i].functions) &&
			    name_matches(frame->file, loops[i].files))
				return loops[i].name;
	}
	return NULL;
}

static bool is_in_task(const struct python_thread *thread)
{
	vec_each (frame, &thread->frames)
		if (frame_runs(frame, "concurrent/futures/thread.py", "run"))
			return true;
	return false;
}

void stack_add_frames(struct python *python, const struct task *task,
		      const struct python_thread *thread, struct guest *ret)
{
	if (thread->end != WALK_COMPLETE)
		ret->cut = thread->end == WALK_TOO_DEEP
				   ? "it has too many Python frames"
				   : "its Python frames changed as they were read, or are damaged";
	if (!thread->frames.count || !task->trace.frames.count)
		return;
	size_t native = 0;
	bool by_count = python->layout.minor == 9;
	size_t sharing = by_count ? frames_without_evaluator(python, task, thread, &native) : 0;
	for (size_t i = 0; i < thread->frames.count; i++) {
		const struct python_frame *frame = &thread->frames.at[i];
		native = host_of(python, task, frame, native + (by_count && i > sharing));
		vec_push(&ret->frames, (struct guest_frame){(unsigned)native,
							    {.function = frame->name,
							     .file = frame->file,
							     .line = frame->line,
							     .runtime = frame->library,
							     .interpreted = true,
							     .language = LANGUAGE_PYTHON}});
	}
	ret->name = thread->name;
	ret->interpreter = python->module;
	symbols_fold(python->process->symbols, python->extent.start);
	find_companions(task, ret);
	ret->in_task = is_in_task(thread);
	ret->in_event_loop = event_loop_of(thread);
}

unsigned stack_claim_frame(const struct task *task, unsigned python_frame)
{
	for (unsigned i = 0; i < task->stack->count; i++)
		if (task->stack->frames[i].language == LANGUAGE_PYTHON && python_frame-- == 0)
			return i + 1;
	return 0;
}
