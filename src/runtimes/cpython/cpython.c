#include <signal.h>

#include "base/text.h"
#include "model/verdict.h"
#include "runtimes/cpython/gil.h"
#include "runtimes/cpython/holders.h"
#include "runtimes/cpython/names.h"
#include "runtimes/cpython/signals.h"
#include "runtimes/cpython/stack.h"
#include "runtimes/cpython/waits.h"
#include "runtimes/runtime.h"

static const char EVALUATOR[] = "_PyEval_EvalFrameDefault";
static const double SWEEP_S = 2;

static bool find_runtime(struct process_state *process, const struct module *module,
			 struct elf_symbol *ret)
{
	if (!symbols_find(process->symbols, module, "_PyRuntime", ret))
		return false;
	// A program that uses the symbol from libpython may have the only live copy.
	struct elf_symbol copy;
	if (!module->main && symbols_find(process->symbols, NULL, "_PyRuntime", &copy) &&
	    copy.size == ret->size && target_module(process->target, copy.address) &&
	    target_module(process->target, copy.address)->main)
		*ret = copy;
	return true;
}

// Of several interpreters in one process, the program's own is read, or else the first.
static bool detect(struct process_state *process, const struct module *module)
{
	struct elf_symbol symbol;
	return pointer_size(process) == 8 && find_runtime(process, module, &symbol) &&
	       symbols_find(process->symbols, NULL, EVALUATOR, &symbol) &&
	       target_module(process->target, symbol.address) == module;
}

static void *open_python(struct process_state *process, const struct module *module)
{
	struct elf_symbol runtime = {0}, evaluator = {0};
	struct python *python = allocate(1, sizeof(*python));
	find_runtime(process, module, &runtime);
	symbols_find(process->symbols, module, EVALUATOR, &evaluator);
	*python = (struct python){
		.process = process,
		.pages = allocate(1, sizeof(struct pages)),
		.module = module->name,
		.extent = {module->start, module->end},
		.evaluator = {evaluator.address, evaluator.address + evaluator.size},
		.runtime = runtime.address,
		.runtime_size = runtime.size,
		.states_read_at = -1};
	python->why_unread = layout_find(process, module, runtime.address, &python->layout);
	return python;
}

static void close_python(void *state)
{
	struct python *python = state;
	threads_forget(python, true);
	names_forget(python, INFINITY);
	codes_forget(python);
	types_forget(python);
	keys_forget(python);
	vec_free(&python->states);
	free(python->pages->slots);
	free(python->pages);
	free(python);
}

static const char *why_unread(void *state)
{
	return ((struct python *)state)->why_unread;
}

// A running thread's frames must be read as they are, and a core is as quick to read directly.
static void share_pages(struct python *python, const struct task *task)
{
	const struct sample *sample = &task->sample;
	python->pages->good_after = python->process->host && sample->blocked && !sample->at_instant
					    ? sample->moment
					    : 0;
}

static void read_thread(void *state, const struct task *task, struct guest *ret)
{
	struct python *python = state;
	if (task->sample.time - python->swept_at > SWEEP_S) {
		threads_forget(python, false);
		names_forget(python, python->swept_at);
		codes_forget(python);
		types_forget(python);
		python->swept_at = task->sample.time;
	}
	share_pages(python, task);
	stack_add_frames(python, task, thread_read(python, task), ret);
	python->pages->good_after = 0;
}

extern const struct runtime cpython_runtime;

static struct python *python_of(struct process_state *process)
{
	return runtime_state(process, &cpython_runtime);
}

static bool recognise_awake(const struct site *site, unsigned frame, struct wait *ret)
{
	return gil_recognise_awake(python_of(site->process), site, frame, ret);
}

static bool explain_nap(const struct site *site, struct wait *ret)
{
	return explain_python_nap(python_of(site->process), site, ret);
}

static bool explain_wait(const struct site *site, unsigned frame, struct wait *wait)
{
	struct python *python = python_of(site->process);
	if (gil_explain_wait(python, site, frame, wait))
		return true;
	share_pages(python, site->task);
	bool explained = explain_python_wait(python, site, frame, wait);
	python->pages->good_after = 0;
	return explained;
}

static void list_holders(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct python *python = python_of(ret->process);
	if (!python) // it has been unloaded
		return;
	if (wait->kind == &kind_gil)
		gil_list_holders(python, wait, image, ret);
	else
		list_python_holders(python, wait, image, ret);
}

static uint64_t fatal_signals(void *state)
{
	return !why_unread(state) && interrupt_is_fatal(state) ? SIGNAL_BIT(SIGINT) : 0;
}

static bool is_in_evaluator(const struct python *python, const struct task *task)
{
	vec_each (frame, &task->trace.frames)
		if (frame->pc > python->evaluator.start && frame->pc < python->evaluator.end)
			return true;
	return false;
}

static void list_unseen(void *state, struct snapshot *snapshot)
{
	struct python *python = state;
	pid_t pid = python->process->target->pid;
	const struct task *looping = NULL, *unread = NULL;
	const char *loop = NULL;
	if (python->why_unread)
		return;
	vec_each (task, &python->process->tasks) {
		const struct python_thread *thread = thread_of(python, *task);
		if (!loop && (loop = event_loop_of(thread)))
			looping = *task;
		// A thread that has only just gone to sleep may have left Python since.
		if (!thread->frames.count && (*task)->sample.blocked &&
		    (*task)->sample.time > (*task)->age.since && is_in_evaluator(python, *task))
			unread = *task;
	}
	if (looping) {
		AUTO_FREE char *what = format_string(
			"thread %d runs an event loop of %s, whose tasks lockwatch does not read",
			looping->sample.tid, loop);
		snapshot_add_unseen(
			snapshot, (struct unseen){UNSEEN_RUNTIME, what,
						  "have the program list its tasks, to see whether "
						  "they wait for each other",
						  pid});
	}
	if (unread) {
		AUTO_FREE char *what = format_string(
			"thread %d runs Python code whose frames lockwatch cannot find",
			unread->sample.tid);
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_RUNTIME, what,
						    "have faulthandler print its stack", pid});
	}
}

const struct runtime cpython_runtime = {.name = "Python",
					.modules = "libpython*",
					.detect = detect,
					.open = open_python,
					.close = close_python,
					.why_unread = why_unread,
					.list_unseen = list_unseen,
					.fatal_signals = fatal_signals,
					.read_thread = read_thread,
					.explain_wait = explain_wait,
					.recognise_awake = recognise_awake,
					.explain_nap = explain_nap,
					.list_holders = list_holders};
