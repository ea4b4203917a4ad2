#include "runtimes/cpython/sections.h"

enum { MOST_CALLS = 32, LONGEST_CHAIN = 5 };

// Of a method, on a variable or a chain of attributes from one.
struct lock_call {
	const struct op *variable;
	size_t op; // from which it has taken effect
	uint64_t object;
	bool acquires;
};

struct function {
	const op_list *ops;
	size_t here;
	VEC(struct lock_call) calls; // in the order of the code
};

static uint64_t name_of(const struct python_code *code, const struct op *op)
{
	return op->argument < code->names.count ? code->names.at[op->argument] : 0;
}

static uint64_t evaluate(struct python *python, const struct python_frame *frame,
			 const struct python_code *code, const struct op *first,
			 const struct op *end)
{
	uint64_t object = 0;
	if (first->is_global)
		object = global_by_key(python, frame->globals, name_of(code, first));
	else if (first->argument < code->local_names.count)
		object = frame_variable(python, frame, first->argument);
	while (++first < end)
		object = attribute_by_key(python, object, name_of(code, first));
	return object;
}

// A call has returned by the time that its result is used.
static size_t end_of_call(const op_list *ops, size_t at)
{
	while (at + 1 < ops->count &&
	       (ops->at[at].kind == OP_OTHER || ops->at[at].kind == OP_LOAD ||
		ops->at[at].kind == OP_ATTRIBUTE))
		at++;
	return at;
}

// False if there are too many.
static bool list_calls(struct python *python, const struct python_frame *frame,
		       const struct python_code *code, struct function *ret)
{
	const struct op *ops = code->ops.at;
	for (size_t at = 0, variable = SIZE_MAX; at < code->ops.count; at++) {
		if (ops[at].kind != OP_ATTRIBUTE) {
			variable = ops[at].kind == OP_LOAD ? at : SIZE_MAX;
			continue;
		}
		uint64_t name = name_of(code, &ops[at]);
		bool acquires = name == code->acquire;
		if ((!acquires && name != code->release) || variable == SIZE_MAX ||
		    at - variable > LONGEST_CHAIN)
			continue;
		if (ret->calls.count == MOST_CALLS)
			return false;
		vec_push(&ret->calls,
			 (struct lock_call){&ops[variable],
					    acquires ? end_of_call(&code->ops, at) : at,
					    evaluate(python, frame, code, &ops[variable], &ops[at]),
					    acquires});
	}
	return true;
}

enum outcome { ENDLESS, RELEASES, MAY_NOT_RELEASE };

// What one instruction means for the object, or ENDLESS if the path goes on.
static enum outcome outcome_at(const struct function *function, size_t at, uint64_t object)
{
	const struct op *op = &function->ops->at[at];
	vec_each (call, &function->calls) {
		if (call->object != object)
			continue;
		if (call->op == at)
			return call->acquires ? MAY_NOT_RELEASE : RELEASES;
		// From here on, the variable leads to some other lock.
		if (op->kind == OP_STORE && op->argument == call->variable->argument &&
		    op->is_global == call->variable->is_global)
			return MAY_NOT_RELEASE;
	}
	return op->kind == OP_RETURN ? MAY_NOT_RELEASE : ENDLESS;
}

// The worst of every path that raises no exception.
static enum outcome look_ahead(const struct function *function, uint64_t object)
{
	const op_list *ops = function->ops;
	AUTO_FREE bool *seen = allocate(ops->count, sizeof(*seen));
	VEC(size_t) pending = {0};
	enum outcome worst = ENDLESS;
	vec_push(&pending, function->here);
	while (pending.count && worst != MAY_NOT_RELEASE) {
		size_t at = pending.at[--pending.count];
		if (at == ops->count || seen[at])
			continue;
		seen[at] = true;
		const struct op *op = &ops->at[at];
		enum outcome outcome = outcome_at(function, at, object);
		worst = outcome ?: worst;
		if (outcome || op->kind == OP_RAISE)
			continue;
		if (op->kind == OP_JUMP || op->kind == OP_BRANCH)
			vec_push(&pending, op_at(ops, op->argument));
		if (op->kind != OP_JUMP)
			vec_push(&pending, at + 1);
	}
	vec_free(&pending);
	return worst;
}

static bool is_held(const struct function *function, uint64_t object)
{
	const struct lock_call *last = NULL, *next = NULL;
	bool acquired = false;
	vec_each (call, &function->calls) {
		if (call->object == object && call->op < function->here) {
			last = call;
			acquired |= call->acquires;
		} else if (call->object == object && !next) {
			next = call;
		}
	}
	if (!acquired)
		return false;
	enum outcome outcome = look_ahead(function, object);
	// Only an exception leaves an endless loop, for the finally clause that follows it.
	return outcome == RELEASES ||
	       (outcome == ENDLESS && last->acquires &&
		function->ops->at[last->op].kind == OP_DISCARD && next && !next->acquires);
}

void find_sections(struct python *python, const struct python_frame *frame, object_list *ret)
{
	const struct python_code *code = code_at(python, frame->code);
	if (!code || !code->ops.count)
		return;
	struct function function = {&code->ops, op_at(&code->ops, frame->instruction), {0}};
	if (!list_calls(python, frame, code, &function))
		function.calls.count = 0;
	vec_each (call, &function.calls) {
		const struct lock_call *first = function.calls.at;
		while (first->object != call->object)
			first++;
		if (first == call && call->object && is_held(&function, call->object))
			vec_push(ret, call->object);
	}
	vec_free(&function.calls);
}
