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

static bool callees_release(struct reach *reach, member_list *variables, uint64_t globals,
			    int depth);

// Its arguments are among the caller's variables, and are only known if reachable says so.
static bool callable_releases(struct reach *reach, uint64_t callable, uint64_t self, bool reachable,
			      int depth)
{
	struct python *python = reach->python;
	uint64_t function = function_of(python, callable);
	const struct python_code *code = code_at(python, field_at(python, function, FUNCTION_CODE));
	if (!code || code->library || reach->objects_left-- <= 0)
		return false;
	uint64_t closure = field_at(python, function, FUNCTION_CLOSURE);
	uint64_t globals = field_at(python, function, FUNCTION_GLOBALS);
	self = bound_self(python, callable) ?: self;
	reach->code = code;
	if (code->calls & RELEASES_FIRST)
		return reachable || from_object(reach, self, 0) ||
		       from_object(reach, closure, -1) || from_globals(reach, globals);
	member_list variables = {0};
	object_list cells = {0};
	items_of(python, closure, MOST_ITEMS, &cells);
	vec_push(&variables, (struct member){.value = self});
	vec_each (cell, &cells)
		vec_push(&variables,
			 (struct member){.value = field_at(python, *cell, OBJECT_BODY)});
	vec_free(&cells);
	return callees_release(reach, &variables, globals, depth + 1);
}

// The functions that reach->code has in variables or names as globals, and the methods that it
// names. Frees the list.
static bool callees_release(struct reach *reach, member_list *variables, uint64_t globals,
			    int depth)
{
	struct python *python = reach->python;
	const struct python_code *code = reach->code;
	member_list members = {0};
	// Code that takes a lock only gives back what it took.
	if (depth == DEEPEST || code->calls & CALLS_ACQUIRE)
		variables->count = 0;
	else
		members_of_dict(python, globals, &members);
	vec_each (global, &members)
		if (code_uses(code, global->key))
			vec_push(variables, *global);
	bool found = false, reachable = false;
	vec_each (variable, variables)
		reachable |= variable->value == reach->lock;
	for (size_t i = 0; i < variables->count && !found && reach->objects_left-- > 0; i++) {
		uint64_t object = variables->at[i].value;
		found = callable_releases(reach, object, 0, reachable, depth);
		members.count = 0;
		if (shape_of(python, object) == SHAPE_OTHER)
			attributes_of(python, type_of(python, object)->address, &members);
		vec_each (method, &members)
			found = found ||
				(code_uses(code, method->key) &&
				 callable_releases(reach, method->value, object, reachable, depth));
	}
	vec_free(&members);
	vec_free(variables);
	return found;
}

// A module's own code names every function that it defines.
static bool frame_callees_release(struct reach *reach, const struct python_frame *frame)
{
	member_list variables = {0};
	reach->code = code_at(reach->python, frame->code);
	if (!reach->code || frame->library || name_matches(frame->name, "<module>"))
		return false;
	frame_variables(reach->python, frame, &variables);
	return callees_release(reach, &variables, frame->globals, 0);
}

static bool timer_releases(struct reach *reach, const struct python_frame *frame)
{
	struct python *python = reach->python;
	if (!frame_runs(frame, "threading.py", "run"))
		return false;
	uint64_t timer = frame_self(python, frame), callable = attribute(python, timer, "function");
	reach->code =
		code_at(python, field_at(python, function_of(python, callable), FUNCTION_CODE));
	return bound_self(python, callable) == reach->lock ||
	       (reach->code &&
		callable_releases(reach, callable, 0,
				  from_object(reach, attribute(python, timer, "args"), -1), 0));
}

static bool may_call(struct reach *reach, const struct task *task, enum lock_calls calls)
{
	vec_each (frame, &thread_of(reach->python, task)->frames)
		if ((!frame->library && frame->calls & calls && frame_reaches(reach, frame)) ||
		    (calls == RELEASES_FIRST && timer_releases(reach, frame)))
			return true;
	return false;
}

static bool may_release_later(struct reach *reach, const struct task *task)
{
	vec_each (frame, &thread_of(reach->python, task)->frames)
		if (reach->objects_left > 0 && frame_callees_release(reach, frame))
			return true;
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
	struct reach reach = {python, lock, NULL, MOST_OBJECTS}, later = reach;
	vec_each (task, &python->process->tasks)
		if (*task != holder && !is_held_up(*task) &&
		    (may_call(&reach, *task, RELEASES_FIRST) || may_release_later(&later, *task)))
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
