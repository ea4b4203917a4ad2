#include "runtimes/cpython/holds.h"

#include "base/text.h"
#include "runtimes/cpython/sections.h"

enum { DEEPEST_WRAPPER = 4, MOST_HOLDS = 4096, MOST_DECODED_FRAMES = 64 };

// From 3.14 the object has the next slot to itself.
uint64_t context_at(struct python *python, const object_list *values, size_t index)
{
	uint64_t value = values->at[index];
	if (!callable_is(python, value, "__exit__"))
		return 0;
	return bound_self(python, value) ?: index + 1 < values->count ? values->at[index + 1] : 0;
}

// A class of the program's own, whose __exit__ takes nothing and releases its one lock.
static uint64_t wrapped_lock(struct python *python, uint64_t context, uint64_t exit)
{
	const struct python_code *code =
		code_at(python, field_at(python, function_of(python, exit), FUNCTION_CODE));
	if (!code || code->library || code->calls != (CALLS_RELEASE | RELEASES_FIRST))
		return 0;
	member_list attributes = {0};
	uint64_t lock = 0;
	size_t count = 0;
	attributes_of(python, context, &attributes);
	vec_each (member, &attributes) {
		enum shape shape =
			code_uses(code, member->key) ? shape_of(python, member->value) : SHAPE_NONE;
		lock = shape == SHAPE_LOCK || shape == SHAPE_RLOCK ? member->value : lock;
		count += shape == SHAPE_LOCK || shape == SHAPE_RLOCK || shape == SHAPE_CONDITION;
	}
	vec_free(&attributes);
	return count == 1 ? lock : 0;
}

static bool lets_go(const struct python_frame *frame)
{
	return !frame->library && frame->calls & RELEASES_FIRST && frame->calls & CALLS_ACQUIRE;
}

static void add_exits(struct python *python, const object_list *values, unsigned index, int depth,
		      hold_list *ret);

static void add_context(struct python *python, uint64_t context, unsigned index, int depth,
			hold_list *ret);

static void add_sections(struct python *python, const struct python_frame *frame, unsigned index,
			 hold_list *ret)
{
	object_list locks = {0};
	size_t first = ret->count;
	find_sections(python, frame, &locks);
	vec_each (lock, &locks)
		add_context(python, *lock, index, DEEPEST_WRAPPER - 1,
			    ret); // a Condition wraps one
	for (; first < ret->count; first++)
		ret->at[first].by_calls = true;
	vec_free(&locks);
}

static void add_blocks(struct python *python, const struct python_frame *frame, unsigned index,
		       int depth, hold_list *ret)
{
	object_list values = {0};
	frame_values(python, frame, frame->kept, &values);
	add_exits(python, &values, index, depth, ret);
	vec_free(&values);
}

// It keeps a pair for each context, whose second is the __exit__.
static void add_exit_stack(struct python *python, uint64_t stack, unsigned index, hold_list *ret)
{
	enum { MOST_CONTEXTS = 64 };
	object_list pairs = {0}, values = {0};
	items_of(python, attribute(python, stack, "_exit_callbacks"), MOST_CONTEXTS, &pairs);
	vec_each (pair, &pairs)
		items_of(python, *pair, 2, &values);
	add_exits(python, &values, index, DEEPEST_WRAPPER / 2 - 1, ret);
	vec_free(&pairs);
	vec_free(&values);
}

static void add_context(struct python *python, uint64_t context, unsigned index, int depth,
			hold_list *ret)
{
	struct python_frame suspended;
	if (depth > DEEPEST_WRAPPER)
		return;
	switch (shape_of(python, context)) {
	case SHAPE_LOCK:
	case SHAPE_RLOCK:
	case SHAPE_SEMAPHORE:
		vec_push(ret, (struct python_hold){.lock = context, .frame = index});
		break;
	case SHAPE_IMPORT_CONTEXT:
		vec_push(ret, (struct python_hold){.lock = GLOBAL_IMPORT_LOCK, .frame = index});
		break;
	case SHAPE_CONDITION:
		add_context(python, attribute(python, context, "_lock"), index, depth + 1, ret);
		break;
	case SHAPE_EXIT_STACK:
		if (!depth)
			add_exit_stack(python, context, index, ret);
		break;
	case SHAPE_GENERATOR_CONTEXT:
		if (depth >= DEEPEST_WRAPPER / 2 ||
		    !frame_of_generator(python, attribute(python, context, "gen"), &suspended))
			break;
		if (lets_go(&suspended))
			vec_push(ret,
				 (struct python_hold){.frame = index, .may_have_let_go = true});
		add_blocks(python, &suspended, index, depth + 1, ret);
		add_sections(python, &suspended, index, ret);
		break;
	default:
		break;
	}
}

static void add_exits(struct python *python, const object_list *values, unsigned index, int depth,
		      hold_list *ret)
{
	for (size_t i = 0; i < values->count && ret->count < MOST_HOLDS; i++) {
		uint64_t context = context_at(python, values, i);
		if (context)
			add_context(python, wrapped_lock(python, context, values->at[i]) ?: context,
				    index, depth, ret);
	}
}

static void drop(hold_list *holds, uint64_t lock)
{
	size_t kept = 0;
	vec_each (hold, holds)
		if (hold->lock != lock)
			holds->at[kept++] = *hold;
	holds->count = kept;
}

void find_holds(struct python *python, const frame_list *frames, hold_list *ret)
{
	bool let_go = false;
	for (unsigned i = 0, decoded = 0; i < frames->count; i++) {
		size_t first = ret->count;
		let_go |= lets_go(&frames->at[i]);
		if (frames->at[i].kept)
			add_blocks(python, &frames->at[i], i, 0, ret);
		if (frames->at[i].calls & CALLS_ACQUIRE && !frames->at[i].library &&
		    decoded++ < MOST_DECODED_FRAMES)
			add_sections(python, &frames->at[i], i, ret);
		for (size_t at = first; at < ret->count; at++)
			let_go |= ret->at[at].may_have_let_go;
		for (; first < ret->count; first++)
			ret->at[first].may_have_let_go = let_go;
	}
	// A Condition lets go of its lock while it waits, inside the block.
	vec_each (frame, frames)
		if (ret->count && frame_runs(frame, "threading.py", "wait") &&
		    shape_of(python, frame_self(python, frame)) == SHAPE_CONDITION)
			drop(ret, attribute(python, frame_self(python, frame), "_lock"));
}
