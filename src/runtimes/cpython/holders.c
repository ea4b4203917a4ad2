// None of these is ever called free: a woken waiter needs the GIL before it can take the lock, so
// the others may sleep on for long without a wake-up being lost.
#include "runtimes/cpython/holders.h"

#include <stdio.h>

#include "base/intern.h"
#include "base/text.h"
#include "runtimes/cpython/names.h"
#include "runtimes/cpython/releases.h"
#include "runtimes/cpython/stack.h"
#include "runtimes/cpython/waits.h"

static const struct python_hold *find_hold(const struct python_thread *thread, uint64_t lock)
{
	vec_each (hold, &thread->holds)
		if (hold->lock == lock)
			return hold;
	return NULL;
}

// A block may give its lock up for a while, or wait for it once more as a signal.
static bool is_in_doubt(struct python *python, const struct task *task,
			const struct python_hold *hold)
{
	if (task->wait.kind == &kind_python_lock && task->wait.address == hold->lock)
		return hold->may_have_let_go || task->wait.layout == WAIT_SIGNAL;
	return hold->may_have_let_go && other_may_have_acquired(python, task, hold->lock);
}

// Returns the last thread that it claims.
static const struct task *claim_blocks(struct python *python, uint64_t lock, struct reading *ret)
{
	const struct task *last = NULL;
	vec_each (task, &python->process->tasks) {
		const struct python_thread *thread = thread_of(python, *task);
		const struct python_hold *hold = find_hold(thread, lock);
		if (!hold || is_in_doubt(python, *task, hold))
			continue;
		const struct python_frame *frame = &thread->frames.at[hold->frame];
		AUTO_FREE char *reason =
			format_string("it is %s, in %s (%s:%d)",
				      hold->by_calls ? "between the lock's acquire() and release()"
						     : "inside a with block on the lock",
				      frame->name, path_base(frame->file), frame->line);
		reading_infer(ret, *task, MODE_EXCLUSIVE, intern(reason));
		vec_last(&ret->claims)->frame = stack_claim_frame(*task, hold->frame);
		last = *task;
	}
	return last;
}

// Threads are read one after another, and a block may release its lock for a while.
static void claim_sole_block(struct python *python, uint64_t lock, struct reading *ret)
{
	const struct task *holder = claim_blocks(python, lock, ret);
	if (ret->claims.count > 1) {
		ret->claims.count = 0;
		ret->changing_hands = true;
	} else if (holder && holder->wait.kind && other_may_release(python, holder, lock)) {
		reading_note(ret, "another thread's code may release it");
		ret->any_holder = ret->more_holders = true;
		return;
	}
	ret->more_holders = !ret->claims.count;
}

static bool was_forked(const struct process_state *process)
{
	struct proc_stat stat;
	return process->host && host_stat(process->host, process->target->pid, &stat) &&
	       stat.forked;
}

static void claim_owner(struct python *python, uint64_t ident, uint64_t lock, struct reading *ret)
{
	pid_t tid = ident ? thread_with_ident(python, ident) : -1;
	const struct task *task = tid > 0 ? process_inner_task(python->process, tid) : NULL;
	ret->state = ident ? LOCK_HELD : LOCK_UNKNOWN;
	ret->progress = ident;
	ret->changing_hands = !ident;
	ret->more_holders = tid < 0;
	if (tid > 0) {
		const struct python_hold *hold =
			task ? find_hold(thread_of(python, task), lock) : NULL;
		reading_owner(ret, (uint32_t)tid);
		ret->claims.at->frame = hold ? stack_claim_frame(task, hold->frame) : 0;
	} else if (!tid && !python->process->target->lacks_threads) {
		vec_push(&ret->claims,
			 (struct claim){
				 .pid = python->process->target->pid,
				 .gone = true,
				 .reason = python->process->host && !was_forked(python->process)
						   ? "exited without releasing it"
						   : "is no thread of this process: the lock came "
						     "over "
						     "fork already held, or that thread exited"});
	}
}

static bool is_locked(const struct python *python, const struct wait *wait, const uint8_t *image)
{
	return wait->partner ? (int32_t)number_at(python->process, wait->partner) <= 0
			     : image[offset_of(python, OBJECT_BODY)] & 1;
}

static bool any_waiter_would_release(const struct python *python, const struct wait *wait)
{
	vec_each (task, &python->process->tasks)
		if ((*task)->wait.kind == wait->kind && (*task)->wait.address == wait->address &&
		    (*task)->wait.layout == WAIT_LOCK)
			return true;
	return false;
}

static void read_lock(struct python *python, const struct wait *wait, const uint8_t *image,
		      struct reading *ret)
{
	bool locked = is_locked(python, wait, image);
	ret->state = locked ? LOCK_HELD : LOCK_UNKNOWN;
	ret->changing_hands = !locked;
	if (locked)
		claim_sole_block(python, wait->address, ret);
	if (ret->claims.count || ret->changing_hands)
		return;
	if (wait->layout == WAIT_LOCK || any_waiter_would_release(python, wait)) {
		ret->kind = &kind_python_unowned_lock;
		reading_detail(ret, ret->kind->detail);
		reading_note(ret, "it records no owner, and no thread's code shows one");
	} else {
		ret->kind = &kind_python_signal;
		ret->awaits_answer = true;
		ret->advice = "find the thread that should release it";
	}
}

// One that some thread is inside a block on is a lock, though it may let in several.
static void read_semaphore(struct python *python, const struct wait *wait, struct reading *ret)
{
	claim_blocks(python, wait->address, ret);
	if (!ret->claims.count)
		return;
	ret->kind = &kind_python_semaphore;
	reading_detail(ret, ret->kind->detail);
	ret->state = LOCK_HELD;
	ret->any_holder = ret->more_holders = true;
}

static void read_join(struct python *python, const struct wait *wait, struct reading *ret)
{
	pid_t tid = thread_with_ident(python, wait->partner);
	if (tid > 0 && process_inner_task(python->process, tid)) {
		ret->state = LOCK_HELD;
		reading_owner(ret, (uint32_t)tid);
	} else {
		ret->more_holders = true;
		snprintf(ret->name, sizeof(ret->name), "the end of a thread");
	}
}

static void read_module_lock(struct python *python, const struct wait *wait, struct reading *ret)
{
	claim_owner(python, integer_at(python, attribute(python, wait->address, "owner")),
		    wait->address, ret);
	snprintf(ret->name, sizeof(ret->name), "the import lock of %.200s",
		 string_at(python, attribute(python, wait->address, "name")).text);
}

void list_python_holders(struct python *python, const struct wait *wait, const uint8_t *image,
			 struct reading *ret)
{
	if (!image)
		return;
	switch ((enum python_wait)wait->layout) {
	case WAIT_JOIN:
		read_join(python, wait, ret);
		return;
	case WAIT_MODULE_LOCK:
		read_module_lock(python, wait, ret);
		return;
	case WAIT_IMPORT_LOCK:
		ret->state = LOCK_HELD;
		claim_sole_block(python, GLOBAL_IMPORT_LOCK, ret);
		return;
	case WAIT_RLOCK: // its owner follows its semaphore or its mutex
		claim_owner(python, image_u64(image, offset_of(python, OBJECT_BODY) + 8),
			    wait->address, ret);
		break;
	case WAIT_FILE:
		claim_owner(python, pointer_at(ret->process, wait->partner), wait->address, ret);
		break;
	case WAIT_LOCK:
	case WAIT_SIGNAL:
		read_lock(python, wait, image, ret);
		break;
	case WAIT_SEMAPHORE:
		read_semaphore(python, wait, ret);
		break;
	case WAIT_EVENT:
	case WAIT_UNKNOWN:
		break;
	}
	name_python_lock(python, wait, ret);
}
