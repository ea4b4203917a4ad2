#include "runtimes/cpython/names.h"

#include <stdio.h>

#include "base/text.h"
#include "runtimes/cpython/threads.h"
#include "runtimes/cpython/waits.h"

enum { SEARCHED_FRAMES = 8, MOST_OBJECTS = 256, MOST_ITEMS = 1024 };

// A lock keeps its name while it is in sight, whoever waits for it.
struct known_name {
	UT_hash_handle hh;
	uint64_t lock;
	double used_at;
	struct text name;
};

struct search {
	struct python *python;
	uint64_t lock;
	int objects_left;
	struct text name;
};

static bool call_it(struct search *search, const char *owner, uint64_t key)
{
	struct text name = string_at(search->python, key);
	if (*name.text)
		snprintf(search->name.text, sizeof(search->name.text), "%.120s%s%.120s", owner,
			 *owner ? "." : "", name.text);
	return *name.text;
}

static bool among_globals(struct search *search, uint64_t dict)
{
	member_list globals = {0};
	members_of_dict(search->python, dict, &globals);
	uint64_t key = pick_member(&globals, 0, search->lock).key;
	if (!key)
		return false;
	struct text module = string_at(search->python, dict_item(search->python, dict, "__name__"));
	return call_it(search, name_matches(module.text, "__main__ __mp_main__") ? "" : module.text,
		       key);
}

static bool as_global(struct search *search, const struct python_frame *frame)
{
	return among_globals(search, frame->globals);
}

static bool as_attribute(struct search *search, uint64_t object, const char *owner)
{
	member_list attributes = {0};
	if (search->objects_left-- > 0)
		attributes_of(search->python, object, &attributes);
	return call_it(search, owner, pick_member(&attributes, 0, search->lock).key);
}

// "Account.lock": the variable may be `self` in one thread and `other` in the next.
static bool in_variable(struct search *search, const struct python_frame *frame)
{
	member_list variables = {0};
	bool found = false;
	frame_variables(search->python, frame, &variables);
	vec_each (variable, &variables) {
		const struct python_type *type = type_of(search->python, variable->value);
		if (found || type->shape != SHAPE_OTHER)
			continue;
		found = as_attribute(search, variable->value, type->name) ||
			as_attribute(search, type->address, type->name);
	}
	vec_free(&variables);
	return found;
}

static bool as_variable(struct search *search, const struct python_frame *frame)
{
	member_list variables = {0};
	if (!frame->library)
		frame_variables(search->python, frame, &variables);
	return call_it(search, "", pick_member(&variables, 0, search->lock).key);
}

static bool as_item(struct search *search, uint64_t container, const char *owner)
{
	struct python *python = search->python;
	object_list items = {0};
	member_list members = {0};
	size_t index = 0;
	items_of(python, container, MOST_ITEMS, &items);
	while (index < items.count && items.at[index] != search->lock)
		index++;
	if (index < items.count)
		snprintf(search->name.text, sizeof(search->name.text), "%.120s[%zu]", owner, index);
	vec_free(&items);
	members_of_dict(python, container, &members);
	uint64_t key = pick_member(&members, 0, search->lock).key;
	if (shape_of(python, key) == SHAPE_STRING)
		snprintf(search->name.text, sizeof(search->name.text), "%.120s['%.120s']", owner,
			 string_at(python, key).text);
	return *search->name.text;
}

// Only the globals that the frame's code mentions are looked into.
static bool in_global(struct search *search, const struct python_frame *frame)
{
	struct python *python = search->python;
	const struct python_code *code = code_at(python, frame->code);
	member_list globals = {0};
	bool found = false;
	if (code)
		members_of_dict(python, frame->globals, &globals);
	vec_each (global, &globals) {
		vec_each (used, &code->names) {
			if (found || *used != global->key || search->objects_left <= 0)
				continue;
			struct text owner = string_at(python, global->key);
			found = as_attribute(search, global->value, owner.text) ||
				as_item(search, global->value, owner.text);
		}
	}
	vec_free(&globals);
	return found;
}

static void search_frames(struct search *search, const frame_list *frames)
{
	static bool (*const ways[])(struct search *, const struct python_frame *) = {
		as_global, in_variable, in_global, as_variable};
	size_t first_own = 0;
	while (first_own < frames->count && frames->at[first_own].library)
		first_own++;
	// The program's name for it comes before the library's.
	for (int own = 1; own >= 0; own--)
		for (size_t way = 0; way < ARRAY_SIZE(ways); way++)
			for (size_t i = 0, at = own ? first_own : 0;
			     i < SEARCHED_FRAMES && at < frames->count; i++, at++)
				if ((frames->at[at].library == NULL) == own &&
				    ways[way](search, &frames->at[at]))
					return;
}

static void name_by_place(struct search *search, const struct wait *wait, const frame_list *frames)
{
	const struct python_frame *place = frames->at;
	for (size_t i = frames->count; i-- > 0;)
		place = frames->at[i].library ? place : &frames->at[i];
	const char *what = wait->layout == WAIT_FILE ? "the lock of a file" : wait->kind->name;
	snprintf(search->name.text, sizeof(search->name.text), "%.40s in %.90s (%.90s:%d)", what,
		 place->name, path_base(place->file), place->line);
}

static struct text find_name(struct python *python, const struct wait *wait)
{
	struct search search = {python, wait->address, MOST_OBJECTS, {""}};
	const struct task *waiter = process_task(python->process, wait->file.tid);
	const frame_list *frames = waiter ? &thread_of(python, waiter)->frames : NULL;
	if (!frames || !frames->count)
		return search.name;
	// The program knows a Condition's lock as the Condition.
	if (frame_runs(frames->at, "threading.py", "__enter__ _acquire_restore"))
		search.lock = frame_self(python, frames->at);
	if (wait->layout != WAIT_UNKNOWN)
		search_frames(&search, frames);
	if (!*search.name.text &&
	    !among_globals(&search,
			   field_at(python, module_named(python, "__main__"), OBJECT_BODY)))
		name_by_place(&search, wait, frames);
	return search.name;
}

void name_python_lock(struct python *python, const struct wait *wait, struct reading *ret)
{
	struct known_name *known;
	HASH_FIND(hh, python->names, &wait->address, sizeof(wait->address), known);
	if (!known) {
		known = allocate(1, sizeof(*known));
		known->lock = wait->address;
		HASH_ADD(hh, python->names, lock, sizeof(known->lock), known);
	}
	if (!*known->name.text)
		known->name = find_name(python, wait);
	known->used_at = python->now;
	// A queue has a condition for each of these.
	const char *part = wait->kind == &kind_joined_queue ? "the unfinished tasks of "
			   : wait->kind == &kind_queue_room ? "room in "
							    : "";
	snprintf(ret->name, sizeof(ret->name), "%s%.200s", part, known->name.text);
}

void names_forget(struct python *python, double unused_since)
{
	struct known_name *name = python->names;
	HASH_CLEAR(hh, python->names);
	for (struct known_name *next; name; name = next) {
		next = name->hh.next;
		if (name->used_at < unused_since)
			free(name);
		else
			HASH_ADD(hh, python->names, lock, sizeof(name->lock), name);
	}
}
