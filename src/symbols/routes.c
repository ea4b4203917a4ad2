#include "symbols/routes.h"

#include <string.h>

#include "base/text.h"
#include "symbols/runtime.h"
#include "symbols/source_frames.h"
#include "symbols/types.h"

enum { STEPS_PER_VARIABLE = 2048, MAX_VARIABLES = 256, MAX_NESTING = 12, MAX_CALL_STEPS = 65536 };

struct explorer {
	struct routes *routes;
	uint64_t pc, entry;
	int hops; // routes of one length at a time, so that the short ones get the room
	int steps_left, variables_left;
};

static struct expression expression_at(Dwarf_Die *die, unsigned name, uint64_t pc)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;
	if (!dwarf_attr(die, name, &attribute) ||
	    dwarf_getlocation_addr(&attribute, pc, &ops, &count, 1) != 1)
		return (struct expression){0};
	return (struct expression){ops, count};
}

static bool contains_lock(struct explorer *explorer, Dwarf_Die type, int depth)
{
	if (depth == MAX_NESTING || explorer->steps_left-- <= 0 || !strip_aliases(&type))
		return false;
	if (is_lock_type(&type))
		return true;
	Dwarf_Die inner;
	if (dwarf_tag(&type) == DW_TAG_array_type)
		return die_type(&type, &inner) && contains_lock(explorer, inner, depth + 1);
	uint64_t start;
	if (is_record(dwarf_tag(&type)))
		die_each_child (member, &type)
			if (read_member(&member, &start, &inner) &&
			    contains_lock(explorer, inner, depth + 1))
				return true;
	return false;
}

static void follow_pointers(struct explorer *explorer, struct route route, Dwarf_Die type,
			    uint64_t offset, int depth);

static void reach(struct explorer *explorer, struct route route)
{
	struct routes *routes = explorer->routes;
	if (route.hops < explorer->hops && !route.vector)
		follow_pointers(explorer, route, route.type, 0, 0);
	else if (route.hops == explorer->hops && routes->count < MAX_ROUTES &&
		 contains_lock(explorer, route.type, 0))
		routes->at[routes->count++] = route;
}

// Smart pointers, closures and handles are all just records with a pointer somewhere inside.
static void follow_pointers(struct explorer *explorer, struct route route, Dwarf_Die type,
			    uint64_t offset, int depth)
{
	if (depth == MAX_NESTING || explorer->steps_left-- <= 0 || !strip_aliases(&type) ||
	    is_lock_type(&type))
		return;
	int tag = dwarf_tag(&type);
	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	    tag == DW_TAG_rvalue_reference_type) {
		route.offsets[route.hops++] = offset;
		if (die_type(&type, &route.type))
			reach(explorer, route);
		return;
	}
	if (tag != DW_TAG_structure_type && tag != DW_TAG_class_type)
		return;
	die_each_child (member, &type) {
		uint64_t start;
		Dwarf_Die inner;
		if (!read_member(&member, &start, &inner))
			continue;
		const char *name = dwarf_diename(&member);
		// These point past the last element, at something else.
		if (name_matches(name, "_M_finish _M_end_of_storage _M_last __end_*"))
			continue;
		route.vector = name_matches(name, "_M_start __begin_") && strip_aliases(&inner) &&
			       dwarf_tag(&inner) == DW_TAG_pointer_type;
		follow_pointers(explorer, route, inner, offset + start, depth + 1);
	}
}

// Unoptimised code gives a variable its slot for the whole block, and until its declaration is
// reached the slot holds some earlier call's pointer.
static bool is_yet_to_be_set(Dwarf_Die *variable, int line)
{
	Dwarf_Attribute location;
	Dwarf_Word declared;
	return dwarf_hasform(dwarf_attr(variable, DW_AT_location, &location), DW_FORM_exprloc) &&
	       line && die_number(variable, DW_AT_decl_line, &declared) &&
	       declared >= (Dwarf_Word)line;
}

static void explore_scope(struct explorer *explorer, Dwarf_Die *scope, int line)
{
	die_each_child (child, scope) {
		bool parameter = dwarf_tag(&child) == DW_TAG_formal_parameter;
		if (!parameter && (dwarf_tag(&child) != DW_TAG_variable ||
				   (explorer->hops && is_yet_to_be_set(&child, line))))
			continue;
		if (explorer->variables_left-- <= 0)
			return;
		struct route route = {
			.variable = child,
			.location = expression_at(&child, DW_AT_location, explorer->pc),
			.entry_register = -1,
		};
		if (parameter && dwarf_tag(scope) == DW_TAG_subprogram)
			route.entry_register = expression_register(
				expression_at(&child, DW_AT_location, explorer->entry));
		explorer->steps_left = STEPS_PER_VARIABLE;
		if ((route.location.count || route.entry_register >= 0) &&
		    die_type(&child, &route.type))
			reach(explorer, route);
	}
}

static bool function_at(struct module_names *names, uint64_t address, Dwarf_Die *unit,
			Dwarf_Die *ret)
{
	if (!names || is_runtime_module(names->module.name))
		return false;
	struct debug_info *info = module_debug_info(names);
	if (info)
		debug_info_need_locations(info);
	return info && debug_info_unit(info, address - names->module.bias, 0, unit) &&
	       debug_info_function(info, unit, address - names->module.bias, ret);
}

static void explore(struct explorer *explorer, Dwarf_Die *unit)
{
	Dwarf_Die scopes[MAX_INLINE_DEPTH] = {explorer->routes->function};
	size_t count = 1;
	while (count < MAX_INLINE_DEPTH &&
	       find_inner_scope(&scopes[count - 1], explorer->pc, &scopes[count]))
		count++;
	for (explorer->hops = 0; explorer->hops <= MAX_HOPS; explorer->hops++) {
		int line = 0;
		dwarf_lineno(dwarf_getsrc_die(unit, explorer->pc), &line);
		explorer->variables_left = MAX_VARIABLES;
		for (size_t i = count; i-- > 0;) {
			explore_scope(explorer, &scopes[i], line);
			Dwarf_Word called_from;
			if (die_number(&scopes[i], DW_AT_call_line, &called_from))
				line = (int)called_from;
		}
	}
}

const struct routes *routes_at(struct symbols *symbols, uint64_t address)
{
	struct module_names *names = symbols_names_at(symbols, address);
	if (!names || is_runtime_module(names->module.name))
		return NULL;
	const struct routes *known = module_recall(names, ASK_ROUTES, address, 0);
	if (known)
		return known;
	AUTO_FREE struct routes *routes = allocate(1, sizeof(*routes));
	Dwarf_Die unit;
	if (!function_at(names, address, &unit, &routes->function))
		return NULL;
	struct explorer explorer = {.routes = routes, .pc = address - names->module.bias};
	Dwarf_Addr base, end;
	dwarf_ranges(&routes->function, 0, &base, &explorer.entry, &end);
	routes->frame_base = expression_at(&routes->function, DW_AT_frame_base, explorer.pc);
	explore(&explorer, &unit);
	return module_remember(names, ASK_ROUTES, address, 0, routes,
			       offsetof(struct routes, at) + routes->count * sizeof(*routes->at));
}

static bool find_call(Dwarf_Die *scope, uint64_t returns_to, int depth, int *steps, Dwarf_Die *ret)
{
	die_each_child (child, scope) {
		if (--*steps < 0)
			return false;
		int tag = dwarf_tag(&child);
		Dwarf_Attribute attribute;
		Dwarf_Addr pc;
		if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
			unsigned name =
				tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc;
			*ret = child;
			if (dwarf_formaddr(dwarf_attr(&child, name, &attribute), &pc) == 0 &&
			    pc == returns_to)
				return true;
		} else if (depth < MAX_INLINE_DEPTH &&
			   (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
			   find_call(&child, returns_to, depth + 1, steps, ret)) {
			return true;
		}
	}
	return false;
}

// After a tail call, the arguments were meant for another function.
static bool calls(Dwarf_Die *call, Dwarf_Die *callee)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;
	if (!dwarf_formref_die(dwarf_attr(call, DW_AT_call_origin, &attribute)
				       ?: dwarf_attr(call, DW_AT_abstract_origin, &attribute),
			       &origin))
		return false;
	const char *called = die_mangled_name(&origin) ?: dwarf_diename(&origin);
	const char *own = die_mangled_name(callee) ?: dwarf_diename(callee);
	return called && own && strcmp(called, own) == 0;
}

struct expression call_argument(struct symbols *symbols, uint64_t return_address, Dwarf_Die *callee,
				int number, struct expression *frame_base)
{
	struct module_names *names = symbols_names_at(symbols, return_address - 1);
	Dwarf_Die unit, caller, call;
	int steps = MAX_CALL_STEPS;
	if (!function_at(names, return_address - 1, &unit, &caller) ||
	    !find_call(&caller, return_address - names->module.bias, 0, &steps, &call) ||
	    !calls(&call, callee))
		return (struct expression){0};
	*frame_base =
		expression_at(&caller, DW_AT_frame_base, return_address - 1 - names->module.bias);
	die_each_child (argument, &call) {
		if (expression_register(expression_at(&argument, DW_AT_location, 0)) != number)
			continue;
		bool standard = dwarf_hasattr(&argument, DW_AT_call_value);
		return expression_at(&argument,
				     standard ? DW_AT_call_value : DW_AT_GNU_call_site_value, 0);
	}
	return (struct expression){0};
}
