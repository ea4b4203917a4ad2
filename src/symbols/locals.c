#include "symbols/locals.h"

#include <string.h>

#include "symbols/member_path.h"
#include "symbols/routes.h"
#include "symbols/types.h"

enum { STACK_SIZE = 8, MAX_OPERATIONS = 32 };

struct context {
	struct symbols *symbols;
	struct target *target;
	const struct frame_state *frame;
	Dwarf_Die function;
	struct expression frame_base;
};

// A variable's address, or its value when it has no address.
struct place {
	uint64_t number;
	bool is_value;
};

static bool evaluate(const struct context *context, struct expression expression,
		     struct place *ret);

static bool read_register(const struct context *context, int number, uint64_t *ret)
{
	const struct registers *registers = &context->frame->registers;
	if (number >= MAX_REGISTERS || !register_known(registers, number))
		return false;
	*ret = registers->value[number];
	return true;
}

static bool frame_base(const struct context *context, uint64_t *ret)
{
	struct context without = *context;
	without.frame_base.count = 0;
	struct place base;
	if (!evaluate(&without, context->frame_base, &base))
		return false;
	*ret = base.number;
	return true;
}

// For the operations that push a number and take none.
static bool operand(const struct context *context, const Dwarf_Op *op, uint64_t *ret)
{
	bool known = true;
	*ret = 0;
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		*ret = (uint64_t)(op->atom - DW_OP_lit0);
		return true;
	}
	if (op->atom == DW_OP_call_frame_cfa) {
		*ret = context->frame->cfa;
		return *ret;
	}
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		known = read_register(context, op->atom - DW_OP_breg0, ret);
	else if (op->atom == DW_OP_fbreg)
		known = frame_base(context, ret);
	else if (op->atom < DW_OP_const1u || op->atom > DW_OP_consts)
		return false;
	*ret += op->number;
	return known;
}

static bool evaluate(const struct context *context, struct expression expression, struct place *ret)
{
	// Of a variable in pieces, such as a shared_ptr, the first word is often all that we need.
	bool first_piece = false;
	for (size_t i = 0; i < expression.count && !first_piece; i++) {
		first_piece = expression.ops[i].atom == DW_OP_piece;
		if (first_piece)
			expression.count =
				expression.ops[i].number == context->target->arch->pointer_size ? i
												: 0;
	}
	int number = expression_register(expression);
	ret->is_value = number >= 0;
	if (ret->is_value)
		return read_register(context, number, &ret->number);
	if (expression.count > MAX_OPERATIONS)
		return false;
	uint64_t stack[STACK_SIZE];
	size_t depth = 0;
	for (size_t i = 0; i < expression.count; i++) {
		const Dwarf_Op *op = &expression.ops[i];
		if (depth && op->atom == DW_OP_stack_value) {
			ret->is_value = true;
		} else if (depth && op->atom == DW_OP_plus_uconst) {
			stack[depth - 1] += op->number;
		} else if (depth && op->atom == DW_OP_deref) {
			if (!target_read_pointer(context->target, stack[depth - 1],
						 &stack[depth - 1]))
				return false;
		} else if (depth > 1 && (op->atom == DW_OP_plus || op->atom == DW_OP_minus)) {
			depth--;
			stack[depth - 1] += op->atom == DW_OP_plus ? stack[depth] : -stack[depth];
		} else if (depth == STACK_SIZE || !operand(context, op, &stack[depth++])) {
			return false;
		}
	}
	if (!depth)
		return false;
	ret->number = stack[depth - 1];
	if (!first_piece || ret->is_value)
		return true;
	ret->is_value = true;
	return target_read_pointer(context->target, ret->number, &ret->number);
}

// The parameter may have changed since, but what it pointed at then still has its type.
static bool value_at_entry(struct context *context, const struct route *route, struct place *ret)
{
	const struct frame_state *caller = context->frame->caller;
	if (!caller || route->entry_register < 0)
		return false;
	struct context outer = {context->symbols, context->target, caller, {0}, {0}};
	struct expression value = call_argument(context->symbols, caller->address + 1,
						&context->function, route->entry_register);
	const struct routes *routes =
		value.count ? routes_at(context->symbols, caller->address) : NULL;
	if (!routes)
		return false;
	outer.frame_base = routes->frame_base;
	if (!evaluate(&outer, value, ret))
		return false;
	ret->is_value = true;
	return true;
}

// The lock's offset in the object at the end of the route, if it lies there.
static bool travel(struct context *context, struct route *route, uint64_t lock, uint64_t *ret)
{
	struct place place;
	if (!evaluate(context, route->location, &place) && !value_at_entry(context, route, &place))
		return false;
	if (place.is_value && (!route->hops || route->offsets[0]))
		return false;
	uint64_t object = place.number, size = size_of(&route->type), end = 0;
	for (int hop = place.is_value; hop < route->hops && object; hop++) {
		uint64_t pointer = object + route->offsets[hop];
		if (!target_read_pointer(context->target, pointer, &object) ||
		    (route->vector && hop + 1 == route->hops &&
		     !target_read_pointer(context->target, pointer + sizeof(pointer), &end)))
			return false;
	}
	if (!object || !size || lock < object || lock >= (end ?: object + size) ||
	    (end && (end - object) % size))
		return false;
	*ret = (lock - object) % size;
	return true;
}

struct local_name symbols_local_name(struct symbols *symbols, struct target *target,
				     const struct frame_state *frame, uint64_t lock, uint64_t size)
{
	struct local_name best = {0};
	const struct routes *cached = routes_at(symbols, frame->address);
	if (!cached || !cached->count)
		return best;
	struct context context = {symbols, target, frame, cached->function, cached->frame_base};
	size_t count = cached->count;
	AUTO_FREE struct route *routes = allocate(count, sizeof(*routes));
	memcpy(routes, cached->at, count * sizeof(*routes));
	for (struct route *route = routes; route < routes + count; route++) {
		uint64_t offset;
		if (best.text && !best.weak && route->hops > route[-1].hops)
			break;
		if (!travel(&context, route, lock, &offset))
			continue;
		struct member member = member_at(&route->type, offset, size);
		struct local_name found = {member.name, member.in_wrapper};
		if (!route->hops && member.kind && (!found.text || found.weak))
			found = (struct local_name){member_path(&route->variable, offset, size),
						    false};
		if (!found.text || (found.weak && best.text))
			continue;
		if (best.text && !best.weak && best.text != found.text)
			return (struct local_name){0};
		best = found;
	}
	return best;
}
