#include "symbols/locals.h"

#include <string.h>

#include "symbols/member_path.h"
#include "symbols/routes.h"
#include "symbols/types.h"

struct context {
	struct symbols *symbols;
	struct target *target;
	const struct frame_state *frame;
	Dwarf_Die function;
	struct expression frame_base;
};

static bool read_word(void *target, uint64_t address, uint64_t *ret)
{
	return target_read_pointer(target, address, ret);
}

static bool evaluate(const struct context *context, struct expression expression, struct place *ret)
{
	struct expression_frame frame = {context->target->arch,
					 &context->frame->registers,
					 context->frame->cfa,
					 context->frame_base,
					 read_word,
					 .source = context->target};
	// Of a variable in pieces, such as a shared_ptr, the first word is often all that we need.
	for (size_t i = 0; i < expression.count; i++) {
		if (expression.ops[i].atom != DW_OP_piece)
			continue;
		ret->is_value = true;
		return expression.ops[i].number == frame.arch->pointer_size &&
		       expression_contents(&frame, (struct expression){expression.ops, i},
					   &ret->number);
	}
	return expression_place(&frame, expression, ret);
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
