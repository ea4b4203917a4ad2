#include "symbols/locals.h"

#include "symbols/member_path.h"
#include "symbols/routes.h"
#include "symbols/types.h"

static bool read_word(void *target, uint64_t address, uint64_t *ret)
{
	return target_read_pointer(target, address, ret);
}

static bool evaluate(struct target *target, const struct frame_state *state,
		     struct expression frame_base, struct expression expression, struct place *ret)
{
	struct expression_frame frame = {target->arch, &state->registers, state->cfa,
					 frame_base,   read_word,	  .source = target};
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

// Where the variable that begins the route is. Failing that, a parameter's value at entry: it may
// have changed since, but what it pointed at then still has its type.
static bool find_start(struct symbols *symbols, struct target *target,
		       const struct frame_state *frame, const struct routes *routes,
		       const struct route *route, struct place *ret)
{
	if (evaluate(target, frame, routes->frame_base, route->location, ret))
		return true;
	if (!frame->caller || route->entry_register < 0)
		return false;
	Dwarf_Die function = routes->function;
	struct expression base = {0};
	struct expression value = call_argument(symbols, frame->caller->address + 1, &function,
						route->entry_register, &base);
	bool found = evaluate(target, frame->caller, base, value, ret);
	ret->is_value = true;
	return found;
}

// The lock's offset in the object at the end of the route, if it lies there.
static bool travel(struct target *target, struct route *route, struct place place, uint64_t lock,
		   uint64_t *ret)
{
	if (place.is_value && (!route->hops || route->offsets[0]))
		return false;
	uint64_t object = place.number, size = size_of(&route->type), end = 0;
	for (int hop = place.is_value; hop < route->hops && object; hop++) {
		uint64_t pointer = object + route->offsets[hop];
		if (!target_read_pointer(target, pointer, &object) ||
		    (route->vector && hop + 1 == route->hops &&
		     !target_read_pointer(target, pointer + sizeof(pointer), &end)))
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
	const struct routes *routes = routes_at(symbols, frame->address);
	for (size_t i = 0; routes && i < routes->count; i++) {
		struct route route = routes->at[i];
		struct place start;
		uint64_t offset;
		if (best.text && !best.weak && route.hops > routes->at[i - 1].hops)
			break;
		if (!find_start(symbols, target, frame, routes, &route, &start) ||
		    !travel(target, &route, start, lock, &offset))
			continue;
		struct member member = member_at(&route.type, offset, size);
		struct local_name found = {member.name, member.in_wrapper};
		if (!route.hops && member.kind && (!found.text || found.weak))
			found = (struct local_name){member_path(&route.variable, offset, size),
						    false};
		if (!found.text || (found.weak && best.text))
			continue;
		if (best.text && !best.weak && best.text != found.text)
			return (struct local_name){0};
		best = found;
	}
	return best;
}
