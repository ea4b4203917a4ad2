// From a PyThreadState to its thread, without debug symbols.
#include <string.h>

#include "runtimes/cpython/threads.h"

// Offsets in a PyThreadState; 0 for a field that this version lacks.
struct layout {
	uint64_t pthread, tid;
	uint64_t frame;	  // null while it runs no Python code
	uint64_t c_frame; // points into the stack of the thread that is running its Python code
};

enum { LARGEST_STATE = 1024 };

bool cpython_at(struct process_state *process, uint64_t pc, struct cpython *ret)
{
	struct elf_symbol runtime;
	const struct module *module = target_module(process->target, pc);
	if (!module || !symbols_find(process->symbols, module, "_PyRuntime", &runtime))
		return false;
	// A program that uses the symbol from libpython may have the only live copy.
	struct elf_symbol copy;
	if (!module->main && symbols_find(process->symbols, NULL, "_PyRuntime", &copy) &&
	    copy.size == runtime.size && target_module(process->target, copy.address) &&
	    target_module(process->target, copy.address)->main)
		runtime = copy;
	*ret = (struct cpython){module, runtime.address, runtime.size};
	return true;
}

// From 3.13, _PyRuntime starts with a table of offsets, whose own layout changes with the version.
static bool read_published(struct target *target, uint64_t runtime, uint64_t entry,
			   struct layout *ret)
{
	char cookie[8];
	return target_read(target, runtime, cookie, sizeof(cookie)) &&
	       memcmp(cookie, "xdebugpy", sizeof(cookie)) == 0 &&
	       target_read_pointer(target, runtime + entry - 8, &ret->frame) &&
	       target_read_pointer(target, runtime + entry, &ret->pthread) &&
	       target_read_pointer(target, runtime + entry + 8, &ret->tid) &&
	       ret->pthread < LARGEST_STATE && ret->tid == ret->pthread + 8;
}

static bool find_layout(struct process_state *process, const struct cpython *python,
			struct layout *ret)
{
	struct elf_symbol symbol;
	uint32_t version;
	*ret = (struct layout){.pthread = 176, .frame = 24}; // up to 3.10, which export no version
	if (!symbols_find(process->symbols, python->module, "Py_Version", &symbol))
		return true;
	if (!target_read_u32(process->target, symbol.address, &version))
		return false;
	switch (version >> 16) {
	case 0x30b:
		*ret = (struct layout){.pthread = 152, .tid = 160, .c_frame = 56};
		return true;
	case 0x30c:
		*ret = (struct layout){.pthread = 136, .tid = 144, .c_frame = 56};
		return true;
	case 0x30d:
		return read_published(process->target, python->runtime, 192, ret);
	case 0x30e:
		return read_published(process->target, python->runtime, 216, ret);
	default:
		return false;
	}
}

static bool waits_for(const struct task *task, const struct wait *gil)
{
	return task->wait.family == gil->family && task->wait.address == gil->address;
}

static bool is_inside(const struct task *task, const struct module *python)
{
	vec_each (frame, &task->trace.frames)
		if (frame->pc >= python->start && frame->pc < python->end)
			return true;
	return false;
}

// A state names the thread that made it, and an embedding program may lend it to another.
static bool may_be_borrowed(const struct process_state *process, const struct wait *gil,
			    const struct module *python)
{
	vec_each (task, &process->tasks) {
		if ((*task)->sample.state == THREAD_EXITED || waits_for(*task, gil))
			continue;
		if (!(*task)->sample.blocked || is_inside(*task, python))
			return true;
	}
	return false;
}

// Whether the state is running Python code, and plainly not on this thread.
static bool runs_elsewhere(const struct task *task, uint64_t state, const struct layout *layout,
			   const struct module *python)
{
	struct target *target = task->process->target;
	uint64_t frame;
	if (!task->trace.frames.count ||
	    !target_read_pointer(target, state + (layout->c_frame ?: layout->frame), &frame))
		return false;
	if (!layout->c_frame)
		return frame && task->trace.end == TRACE_COMPLETE && !is_inside(task, python);
	// While no Python code runs, it points into the state itself.
	return frame - state > LARGEST_STATE &&
	       target_mapping(target, frame) != target_mapping(target, task->trace.frames.at[0].sp);
}

static const struct task *find_thread(const struct process_state *process, uint64_t pthread,
				      uint64_t tid)
{
	const struct task *named = tid ? process_inner_task(process, (pid_t)tid) : NULL;
	if (named)
		return task_pthread(named) == pthread ? named : NULL;
	// A fork leaves the parent's id in the state of what is now the main thread.
	vec_each (task, &process->tasks)
		if ((!tid || (*task)->sample.tid == process->target->pid) &&
		    task_pthread(*task) == pthread)
			return *task;
	return NULL;
}

void cpython_claim_thread(const struct wait *gil, uint64_t state, struct reading *ret)
{
	struct process_state *process = ret->process;
	struct cpython python;
	struct layout layout;
	uint64_t pthread, tid = 0;
	if (!cpython_at(process, gil->partner, &python) ||
	    !find_layout(process, &python, &layout)) {
		reading_note(ret, "lockwatch cannot read the holder in this version of Python");
		return;
	}
	if (!target_read_pointer(process->target, state + layout.pthread, &pthread) || !pthread ||
	    (layout.tid && !target_read_pointer(process->target, state + layout.tid, &tid)) ||
	    tid > LARGEST_TID)
		return;
	const struct task *task = find_thread(process, pthread, tid);
	if (!task && (!tid || process_inner_task(process, (pid_t)tid)))
		reading_note(ret, "its holder's thread state matches no thread");
	else if ((task && runs_elsewhere(task, state, &layout, python.module)) ||
		 ((!task || waits_for(task, gil)) && may_be_borrowed(process, gil, python.module)))
		reading_note(ret, "changing hands, or held through another thread's state");
	else
		reading_owner(ret, task ? (uint32_t)task->sample.inner_tid : (uint32_t)tid);
}
