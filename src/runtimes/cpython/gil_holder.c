#include "runtimes/cpython/gil_holder.h"

enum { LARGEST_STATE = 1024 };

static bool waits_for(const struct task *task, const struct wait *gil)
{
	return task->wait.family == gil->family && task->wait.address == gil->address;
}

static bool is_inside(const struct task *task, const struct python *python)
{
	vec_each (frame, &task->trace.frames)
		if (is_in_python(python, frame->pc))
			return true;
	return false;
}

// A state names the thread that made it, and an embedding program may lend it to another.
static bool may_be_borrowed(const struct process_state *process, const struct wait *gil,
			    const struct python *python)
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
static bool runs_elsewhere(const struct task *task, uint64_t state, const struct python *python)
{
	struct target *target = task->process->target;
	// A C frame is on the stack of the thread that is running the state's code.
	bool has_c_frame = !offset_of(python, STATE_FRAME);
	uint64_t frame = field_at(python, state, has_c_frame ? STATE_C_FRAME : STATE_FRAME);
	if (!task->trace.frames.count || !frame)
		return false;
	if (!has_c_frame) // from 3.15 an idle state has a frame too, inside itself
		return frame - state > LARGEST_STATE && task->trace.end == TRACE_COMPLETE &&
		       !is_inside(task, python);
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

void gil_claim_thread(const struct python *python, const struct wait *gil, uint64_t state,
		      struct reading *ret)
{
	struct process_state *process = ret->process;
	if (!offset_of(python, STATE_IDENT)) {
		reading_note(ret, "lockwatch cannot read the holder in this version of Python");
		return;
	}
	uint64_t pthread = field_at(python, state, STATE_IDENT);
	uint64_t tid = offset_of(python, STATE_TID) ? field_at(python, state, STATE_TID) : 0;
	if (!pthread || tid > LARGEST_TID)
		return;
	const struct task *task = find_thread(process, pthread, tid);
	if (!task && (!tid || process_inner_task(process, (pid_t)tid)))
		reading_note(ret, "its holder's thread state matches no thread");
	else if ((task && runs_elsewhere(task, state, python)) ||
		 ((!task || waits_for(task, gil)) && may_be_borrowed(process, gil, python)))
		reading_note(ret, "changing hands, or held through another thread's state");
	else
		reading_owner(ret, task ? (uint32_t)task->sample.inner_tid : (uint32_t)tid);
}
