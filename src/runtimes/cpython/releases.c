#include "runtimes/cpython/releases.h"

#include "base/text.h"

enum { MOST_OBJECTS = 2048, MOST_ITEMS = 256, DEEPEST = 2 };

static bool is_entering(struct python *python, const struct python_frame *frame, uint64_t lock)
{
	const struct python_code *code = code_at(python, frame->code);
	if (code && offset_of(python, WITH_OPCODE))
		return (uint8_t)number_at(python->process,
					  code->bytecode + 2 * (uint64_t)frame->instruction) ==
		       offset_of(python, WITH_OPCODE);
	// From 3.14 that is a plain call, made once __exit__ has been put in place.
	object_list values = {0};
	bool found = false;
	frame_values(python, frame, frame->stack_size, &values);
	for (size_t i = frame->kept; i < values.count && !found; i++)
		found = context_at(python, &values, i) == lock;
	vec_free(&values);
	return found;
}

bool would_release(struct python *python, const frame_list *frames, uint64_t lock)
{
	enum { SEARCHED_FRAMES = 2 }; // a wrapper, and its caller
	for (size_t i = 0; i < frames->count && i < SEARCHED_FRAMES; i++)
		if (frames->at[i].calls & CALLS_RELEASE ||
		    name_matches(frames->at[i].name, "__enter__ enter_context _acquire_restore"))
			return true;
	return frames->count && is_entering(python, frames->at, lock);
}

// Whether some code could get at a lock.
struct reach {
	struct python *python;
	uint64_t lock;
	const struct python_code *code;
	int objects_left;
};

static bool from_object(struct reach *reach, uint64_t object, int depth);

// Frees the list.
static bool from_members(struct reach *reach, member_list *members, bool named_only, int depth)
{
	bool found = false;
	vec_each (member, members)
		found = found || ((!named_only || code_uses(reach->code, member->key)) &&
				  from_object(reach, member->value, depth));
	vec_free(members);
	return found;
}

static bool from_object(struct reach *reach, uint64_t object, int depth)
{
	struct python *python = reach->python;
	if (object == reach->lock || depth == DEEPEST || reach->objects_left-- <= 0)
		return object == reach->lock;
	member_list members = {0};
	object_list items = {0};
	enum shape shape = shape_of(python, object);
	if (shape == SHAPE_CELL)
		return from_object(reach, field_at(python, object, OBJECT_BODY), depth);
	bool found = false;
	items_of(python, object, MOST_ITEMS, &items);
	vec_each (item, &items)
		found = found || from_object(reach, *item, depth + 1);
	vec_free(&items);
	(shape == SHAPE_DICT ? members_of_dict : attributes_of)(python, object, &members);
	return from_members(reach, &members, shape != SHAPE_DICT, depth + 1) || found;
}

static bool from_globals(struct reach *reach, uint64_t globals)
{
	member_list members = {0};
	members_of_dict(reach->python, globals, &members);
	return from_members(reach, &members, true, 0);
}

static bool frame_reaches(struct reach *reach, const struct python_frame *frame)
{
	member_list variables = {0};
	reach->code = code_at(reach->python, frame->code);
	if (!reach->code)
		return false;
	frame_variables(reach->python, frame, &variables);
	return from_members(reach, &variables, false, 0) || from_globals(reach, frame->globals);
}

static bool timer_releases(struct reach *reach, uint64_t timer)
{
	struct python *python = reach->python;
	uint64_t callable = attribute(python, timer, "function");
	uint64_t self = bound_self(python, callable), function = function_of(python, callable);
	if (self == reach->lock)
		return true;
	reach->code = code_at(python, field_at(python, function, FUNCTION_CODE));
	return reach->code && reach->code->calls & RELEASES_FIRST &&
	       (from_object(reach, self, 0) ||
		from_object(reach, attribute(python, timer, "args"), -1) ||
		from_object(reach, field_at(python, function, FUNCTION_CLOSURE), -1) ||
		from_globals(reach, field_at(python, function, FUNCTION_GLOBALS)));
}

static bool may_call(struct reach *reach, const struct task *task, enum lock_calls calls)
{
	const frame_list *frames = &thread_of(reach->python, task)->frames;
	vec_each (frame, frames) {
		if (!frame->library && frame->calls & calls && frame_reaches(reach, frame))
			return true;
		if (calls == RELEASES_FIRST && frame_runs(frame, "threading.py", "run") &&
		    timer_releases(reach, frame_self(reach->python, frame)))
			return true;
	}
	return false;
}

static bool is_held_up(const struct task *task)
{
	const struct wait *wait = &task->wait;
	return wait->kind && !wait->timed && wait->kind != &kind_gil &&
	       (wait->kind->role == ROLE_LOCK || wait->kind == &kind_join);
}

bool other_may_release(struct python *python, const struct task *holder, uint64_t lock)
{
	struct reach reach = {python, lock, NULL, MOST_OBJECTS};
	vec_each (task, &python->process->tasks)
		if (*task != holder && !is_held_up(*task) &&
		    may_call(&reach, *task, RELEASES_FIRST))
			return true;
	return false;
}

bool other_may_have_acquired(struct python *python, const struct task *holder, uint64_t lock)
{
	struct reach reach = {python, lock, NULL, MOST_OBJECTS};
	vec_each (task, &python->process->tasks)
		if (*task != holder && (*task)->wait.address != lock &&
		    may_call(&reach, *task, CALLS_ACQUIRE))
			return true;
	return false;
}
