#include "runtimes/cpython/threads.h"

#include "base/intern.h"
#include "locks/glibc/thread.h"

enum { MOST_STATES = 1 << 16, MOST_INTERPRETERS = 256, WALKS = 3 };
static const double RENAME_S = 1;

static bool read_state(struct python *python, uint64_t address, struct listed_state *ret,
		       uint64_t *next)
{
	struct excerpt state;
	if (!excerpt_read(python, address, &state))
		return false;
	uint64_t tid = offset_of(python, STATE_TID) ? excerpt_field(python, &state, STATE_TID) : 0;
	*ret = (struct listed_state){address, excerpt_field(python, &state, STATE_IDENT),
				     (pid_t)tid};
	*next = excerpt_field(python, &state, STATE_NEXT);
	return tid <= LARGEST_TID;
}

// Newest first. False if a list changed under us, or is damaged.
static bool list_states(struct python *python)
{
	uint64_t interpreter = field_at(python, python->runtime, RUNTIME_INTERPRETERS);
	python->states.count = 0;
	python->states_read_at = python->now;
	for (int i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
		struct listed_state state;
		size_t first = python->states.count;
		for (uint64_t next = field_at(python, interpreter, INTERPRETER_STATES); next;) {
			if (python->states.count == MOST_STATES ||
			    !read_state(python, next, &state, &next))
				return false;
			vec_push(&python->states, state);
			// In a circle, the state halfway along is bound to come again.
			if (next ==
			    python->states.at[(first + python->states.count - 1) / 2].address)
				return false;
		}
		interpreter = field_at(python, interpreter, INTERPRETER_NEXT);
	}
	return !interpreter;
}

// Where libc does not tell: a thread's record is at the top of its stack, and the first state is
// the main thread's.
static uint64_t guess_ident(const struct python *python, const struct task *task)
{
	const struct target *target = python->process->target;
	if (task->sample.tid == target->pid)
		return python->states.count ? vec_last(&python->states)->ident : 0;
	uint64_t sp = task->trace.frames.count ? task->trace.frames.at->sp : 0, ident = 0;
	const struct mapping *stack = target_mapping(target, sp);
	vec_each (state, &python->states)
		if (stack && state->ident > sp && state->ident < (ident ?: stack->end))
			ident = state->ident;
	return ident;
}

// A fork leaves the parent's id in the state of what is now the main thread.
static uint64_t find_ident(const struct python *python, const struct task *task)
{
	vec_each (state, &python->states)
		if (state->tid && state->tid == task->sample.inner_tid)
			return state->ident;
	if (offset_of(python, STATE_TID) && task->sample.tid != python->process->target->pid)
		return 0;
	return task_pthread(task) ?: guess_ident(python, task);
}

// A state names the thread that made it, and an embedding program may lend it to another.
static bool runs_elsewhere(const struct task *task, const struct python_frame *outermost)
{
	const struct target *target = task->process->target;
	const struct mapping *stack = target_mapping(target, outermost->anchor);
	if (!stack || task->trace.end != TRACE_COMPLETE || !task->trace.frames.count)
		return false;
	vec_each (frame, &task->trace.frames)
		if ((target_mapping(target, frame->sp) ?: stack) == stack)
			return false;
	return true;
}

// A thread has a state in each interpreter that it has entered.
static void walk_states(struct python *python, const struct task *task,
			struct python_thread *thread)
{
	thread->frames.count = 0;
	thread->end = WALK_COMPLETE;
	vec_each (listed, &python->states) {
		struct listed_state state;
		size_t before = thread->frames.count;
		if (!thread->ident || listed->ident != thread->ident ||
		    !read_state(python, listed->address, &state, &(uint64_t){0}) ||
		    state.ident != thread->ident)
			continue;
		thread->end = frames_of_state(python, state.address, &thread->frames);
		if (thread->frames.count > before &&
		    runs_elsewhere(task, vec_last(&thread->frames)))
			thread->frames.count = before;
		if (thread->end != WALK_COMPLETE)
			break;
	}
}

static bool may_run_python(const struct python *python, const struct task *task)
{
	vec_each (frame, &task->trace.frames)
		if (is_in_python(python, frame->pc))
			return true;
	return task->sample.state != THREAD_EXITED &&
	       (!task->trace.frames.count || task->trace.end != TRACE_COMPLETE);
}

static void read_frames(struct python *python, const struct task *task,
			struct python_thread *thread)
{
	for (int walks = 0; walks < WALKS; walks++) {
		walk_states(python, task, thread);
		if (thread->frames.count && thread->end != WALK_TORN)
			return;
		// The list changes while this thread sleeps, and a torn walk needs fresh bytes.
		uint64_t good_after = python->pages->good_after;
		python->pages->good_after = 0;
		if (python->states_read_at != python->now)
			list_states(python);
		python->pages->good_after = thread->end == WALK_TORN ? 0 : good_after;
		thread->ident = find_ident(python, task);
	}
}

static uint64_t find_thread_object(struct python *python, const struct python_thread *thread)
{
	for (size_t i = thread->frames.count; i-- > 0;)
		if (frame_runs(&thread->frames.at[i], "threading.py", "_bootstrap_inner"))
			return frame_self(python, &thread->frames.at[i]);
	if (thread->tid != python->process->target->pid)
		return 0;
	uint64_t main = attribute(python, module_named(python, "threading"), "_main_thread");
	return integer_at(python, attribute(python, main, "_ident")) == thread->ident ? main : 0;
}

static void read_name(struct python *python, struct python_thread *thread)
{
	if (thread->named_at > 0 && python->now - thread->named_at < RENAME_S)
		return;
	struct text name =
		string_at(python, attribute(python, find_thread_object(python, thread), "_name"));
	thread->name = *name.text ? intern(name.text) : thread->name;
	thread->named_at = python->now;
}

static struct python_thread *find_record(struct python *python, pid_t tid)
{
	struct python_thread *thread;
	HASH_FIND_INT(python->threads, &tid, thread);
	if (!thread) {
		thread = allocate(1, sizeof(*thread));
		thread->tid = tid;
		HASH_ADD_INT(python->threads, tid, thread);
	}
	return thread;
}

const struct python_thread *thread_read(struct python *python, const struct task *task)
{
	struct python_thread *thread = find_record(python, task->sample.tid);
	python->now = fmax(python->now, task->sample.time);
	thread->moment = task->sample.moment;
	thread->frames.count = thread->holds.count = 0;
	thread->end = WALK_COMPLETE;
	if (python->why_unread || !may_run_python(python, task))
		return thread;
	read_frames(python, task, thread);
	find_holds(python, &thread->frames, &thread->holds);
	if (thread->frames.count)
		read_name(python, thread);
	return thread;
}

const struct python_thread *thread_of(struct python *python, const struct task *task)
{
	struct python_thread *thread = find_record(python, task->sample.tid);
	return task->trace.frames.count || thread->moment == task->sample.moment
		       ? thread
		       : thread_read(python, task);
}

static void destroy(struct python_thread *thread)
{
	vec_free(&thread->frames);
	vec_free(&thread->holds);
	free(thread);
}

void threads_forget(struct python *python, bool living_too)
{
	struct python_thread *thread = python->threads;
	HASH_CLEAR(hh, python->threads);
	for (struct python_thread *next; thread; thread = next) {
		next = thread->hh.next;
		if (living_too || !process_task(python->process, thread->tid))
			destroy(thread);
		else
			HASH_ADD_INT(python->threads, tid, thread);
	}
}

pid_t thread_with_ident(struct python *python, uint64_t ident)
{
	struct process_state *process = python->process;
	for (struct python_thread *thread = python->threads; thread; thread = thread->hh.next) {
		const struct task *task = thread->ident == ident && thread->frames.count
						  ? process_task(process, thread->tid)
						  : NULL;
		if (task)
			return task->sample.inner_tid;
	}
	// It may have left Python, or have started since the threads were listed.
	pid_t tid = glibc_thread_id(process, ident);
	if (tid && process_inner_task(process, tid))
		return tid;
	if (!list_states(python))
		return -1;
	vec_each (state, &python->states)
		if (state->ident == ident)
			return -1;
	// Without its state, only libc shows that a thread has ended.
	vec_each (task, &process->tasks) {
		uint64_t other = thread_of(python, *task)->ident ?: task_pthread(*task);
		if ((*task)->sample.state != THREAD_EXITED && (!other || other == ident))
			return other ? (*task)->sample.inner_tid : -1;
	}
	return tid;
}
