// Every lock of CPython's sleeps on a semaphore. Up to 3.12 that is the lock's own. Later ones park
// the thread on a semaphore on its stack, and the address that it waits on lies just before.
#include "runtimes/cpython/waits.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "locks/kernel/kernel_wait.h"
#include "runtimes/cpython/releases.h"

#define IMPORTLIB "importlib._bootstrap> importlib/_bootstrap.py"

enum { PARKING_FRAMES_SIZE = 4096, SEARCHED_WORDS = 128 };

struct sleeper {
	struct python *python;
	const struct site *site;
	const frame_list *frames;
	uint64_t word; // the semaphore, or the address that it is parked on
	bool parked;
	uint64_t object, field; // what that word belongs to, and where in it
	enum shape shape;
};

static bool try_object(struct sleeper *sleeper, uint64_t candidate)
{
	struct python *python = sleeper->python;
	uint64_t object = bound_self(python, candidate) ?: candidate;
	const struct python_type *type = type_of(python, object);
	struct excerpt body;
	if (type->shape < SHAPE_LOCK || type->shape > SHAPE_BUFFERED_FILE ||
	    !excerpt_read(python, object, &body))
		return false;
	for (size_t at = offset_of(python, OBJECT_BODY); at < MIN(type->size, body.size); at += 8) {
		if (sleeper->word != (sleeper->parked ? object + at : 0) &&
		    sleeper->word != excerpt_word(&body, at))
			continue;
		sleeper->object = object;
		sleeper->field = object + at;
		sleeper->shape = type->shape;
		return true;
	}
	return false;
}

// A native function, such as print, has the object in a register or on its stack.
static void add_native_words(const struct sleeper *sleeper, unsigned first, object_list *ret)
{
	const struct task *task = sleeper->site->task;
	const struct trace_frame *frames = task->trace.frames.at;
	for (unsigned at = first; at < task->trace.frames.count && at < first + 4; at++)
		for (size_t i = 0; i < MAX_SAVED_REGISTERS; i++)
			if (frames[at].known >> i & 1)
				vec_push(ret, frames[at].saved[i]);
	words_at(sleeper->python, frames->sp, SEARCHED_WORDS, ret);
}

// A stale candidate does no harm, since the object must have that very word.
static void find_object(struct sleeper *sleeper, unsigned native)
{
	struct python *python = sleeper->python;
	if (sleeper->parked && try_object(sleeper, sleeper->word - offset_of(python, OBJECT_BODY)))
		return;
	object_list candidates = {0};
	if (sleeper->frames->count)
		frame_values(python, sleeper->frames->at, UINT32_MAX, &candidates);
	for (int round = 0; round < 2 && !sleeper->object; round++) {
		if (round) {
			candidates.count = 0;
			add_native_words(sleeper, native, &candidates);
		}
		vec_each (candidate, &candidates)
			if (try_object(sleeper, *candidate))
				break;
	}
	vec_free(&candidates);
}

static void become(struct wait *wait, const struct lock_kind *kind, enum python_wait layout,
		   uint64_t address, size_t size)
{
	wait_on(wait, kind, address, size);
	wait->layout = (int)layout;
	wait->detail = kind->detail;
}

// The standard library's callers of Condition.wait and Event.wait. The outermost that fits decides.
static const struct event {
	const char *library, *functions;
	bool is_method; // of the object that is waited for
	const struct lock_kind *kind;
} events[] = {
	{"threading.py", "_wait _enter", true, &kind_cxx_barrier},
	{"threading.py", "acquire", true, &kind_semaphore},
	{"threading.py", "start", false, &kind_latch},
	{"queue.py", "get", true, &kind_empty_queue},
	{"queue.py", "put", true, &kind_queue_room},
	{"queue.py", "join", true, &kind_joined_queue},
	{"concurrent/futures/_base.py", "result exception", true, &kind_future},
	{"concurrent/futures/_base.py", "wait as_completed", false, &kind_future},
	{"multiprocessing/pool.py", "wait next", true, &kind_future},
};

static bool explain_event(const struct sleeper *sleeper, struct wait *wait)
{
	struct python *python = sleeper->python;
	const struct python_frame *frames = sleeper->frames->at;
	if (!frame_runs(frames, "threading.py", "wait"))
		return false;
	uint64_t object = frame_self(python, frames);
	const struct lock_kind *kind = &kind_condvar;
	if (sleeper->frames->count > 1 && frame_runs(&frames[1], "threading.py", "wait")) {
		kind = &kind_event;
		object = frame_self(python, &frames[1]);
	}
	for (size_t at = 1; at < sleeper->frames->count && at < 4 && frames[at].library; at++) {
		for (const struct event *row = events; row < events + ARRAY_SIZE(events); row++) {
			if (!frame_runs(&frames[at], row->library, row->functions))
				continue;
			kind = row->kind;
			object = row->is_method ? frame_self(python, &frames[at]) : object;
			break;
		}
	}
	become(wait, kind, kind == &kind_semaphore ? WAIT_SEMAPHORE : WAIT_EVENT, object, 1);
	if (kind->detail) // one queue has several
		wait->key = hash_mix(hash_mix(object, (uint64_t)python->process->target->pid),
				     (uint64_t)*kind->detail);
	return object;
}

// Up to 3.12 a thread has a lock, which is released as it ends.
static uint64_t ident_by_lock(const struct sleeper *sleeper)
{
	struct python *python = sleeper->python;
	member_list active = {0};
	uint64_t ident = 0;
	members_of_dict(python, dict_item(python, sleeper->frames->at->globals, "_active"),
			&active);
	vec_each (thread, &active)
		if (!ident && attribute(python, thread->value, "_tstate_lock") == sleeper->object)
			ident = integer_at(python, thread->key);
	vec_free(&active);
	return ident;
}

// Later it has a handle, with an event in it. No header has that structure, so its shape is
// checked.
static uint64_t ident_by_handle(const struct sleeper *sleeper)
{
	struct {
		uint64_t ident, pthread;
		uint32_t has_pthread, state;
		uint8_t mutex, is_exiting;
	} handle;
	uint64_t address = sleeper->word - offsetof(__typeof__(handle), is_exiting);
	return target_read(sleeper->python->process->target, address, &handle, sizeof(handle)) &&
			       handle.has_pthread == 1 && handle.ident == handle.pthread
		       ? handle.ident
		       : 0;
}

static bool explain_join(const struct sleeper *sleeper, struct wait *wait)
{
	struct python *python = sleeper->python;
	const struct python_frame *frame = sleeper->frames->at;
	uint64_t ident = sleeper->parked && !sleeper->object ? ident_by_handle(sleeper) : 0;
	if (!ident && frame_runs(frame, "threading.py", "join _wait_for_tstate_lock"))
		ident = integer_at(python, attribute(python, frame_self(python, frame), "_ident"));
	else if (sleeper->object && frame_runs(frame, "threading.py", "_shutdown"))
		ident = ident_by_lock(sleeper);
	if (!ident)
		return false;
	become(wait, &kind_join, WAIT_JOIN, sleeper->word, 1);
	wait->partner = ident;
	return true;
}

static bool explain_import(const struct sleeper *sleeper, struct wait *wait)
{
	struct python *python = sleeper->python;
	const struct python_frame *frame = sleeper->frames->at;
	if (!sleeper->object && frame_runs(frame, IMPORTLIB, "__enter__ _get_module_lock cb")) {
		become(wait, &kind_import_lock, WAIT_IMPORT_LOCK, sleeper->word, 1);
		wait->name = "the global import lock";
		return true;
	}
	if (!sleeper->object || !frame_runs(frame, IMPORTLIB, "acquire"))
		return false;
	uint64_t module_lock = frame_self(python, frame);
	if (attribute(python, module_lock, "wakeup") != sleeper->object)
		return false;
	become(wait, &kind_import_lock, WAIT_MODULE_LOCK, module_lock, 1);
	return true;
}

static bool explain_object(const struct sleeper *sleeper, struct wait *wait)
{
	struct python *python = sleeper->python;
	uint64_t object = sleeper->object;
	size_t body = offset_of(python, OBJECT_BODY);
	switch (sleeper->shape) {
	case SHAPE_LOCK:
		become(wait, &kind_python_lock,
		       would_release(python, sleeper->frames, object) ? WAIT_LOCK : WAIT_SIGNAL,
		       object, body + 1);
		wait->partner = sleeper->parked ? 0 : sleeper->word;
		return true;
	case SHAPE_RLOCK:
		become(wait, &kind_python_rlock, WAIT_RLOCK, object, body + 16);
		return true;
	case SHAPE_SIMPLE_QUEUE:
		become(wait, &kind_empty_queue, WAIT_EVENT, object, 1);
		return true;
	case SHAPE_BUFFERED_FILE:
		become(wait, &kind_python_rlock, WAIT_FILE, object, 1);
		wait->partner = sleeper->field + 8;
		return true;
	default:
		return false;
	}
}

static bool explain(struct sleeper *sleeper, unsigned native, struct wait *wait)
{
	bool has_frames = sleeper->frames->count;
	find_object(sleeper, native);
	if (has_frames && sleeper->shape == SHAPE_LOCK && explain_event(sleeper, wait))
		return true;
	return (has_frames && (explain_join(sleeper, wait) || explain_import(sleeper, wait))) ||
	       explain_object(sleeper, wait);
}

bool explain_python_wait(struct python *python, const struct site *site, unsigned frame,
			 struct wait *wait)
{
	const struct task *task = site->task;
	if (wait->kind != &kind_semaphore || python->why_unread)
		return false;
	struct sleeper sleeper = {python, site, &thread_of(python, task)->frames,
				  .word = wait->address};
	sleeper.parked = python->layout.minor >= 13 &&
			 wait->address - task->trace.frames.at->sp < PARKING_FRAMES_SIZE;
	if (sleeper.parked && !task_read(task, wait->address - 8, &sleeper.word, 8))
		return false;
	if (!sleeper.word || !explain(&sleeper, frame, wait)) {
		bool is_mapped = target_mapping(site->process->target, sleeper.word);
		become(wait, &kind_python_unknown, WAIT_UNKNOWN,
		       is_mapped ? sleeper.word : wait->address, 1);
	}
	wait->file.tid = task->sample.tid;
	// Only the main thread runs Python's handlers, whose exceptions end any of these waits.
	wait->timed |= task->sample.tid == site->process->target->pid && !wait->timed &&
		       alarm_may_interrupt(task);
	return true;
}

// With a timeout, subprocess naps and asks again.
bool explain_python_nap(struct python *python, const struct site *site, struct wait *ret)
{
	enum syscall_id call = site->task->sample.call.id;
	if ((call != CALL_SLEEP && call != CALL_SELECT) || !site->process->host)
		return false;
	const frame_list *frames = &thread_of(python, site->task)->frames;
	if (!frames->count || !frame_runs(frames->at, "subprocess.py", "_wait"))
		return false;
	uint64_t pid = integer_at(python, attribute(python, frame_self(python, frames->at), "pid"));
	if (!pid || pid > LARGEST_TID)
		return false;
	wait_for_child(site, (pid_t)pid, ret);
	ret->timed = ret->polling = true;
	return true;
}
