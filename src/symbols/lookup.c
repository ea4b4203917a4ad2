#include "symbols/lookup.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "binary/demangle.h"
#include "symbols/member_path.h"
#include "symbols/module_names.h"
#include "symbols/runtime.h"
#include "symbols/types.h"

enum { MAX_SUGGESTIONS = 5, MAX_COMPARED = 64, MAX_NESTING = 8, MAX_STEPS = 65536 };

struct suggestions {
	const char *names[MAX_SUGGESTIONS];
	size_t count;
};

// A way into a variable.
struct cursor {
	Dwarf_Die type;
	uint64_t offset;
	int steps_left;
	struct suggestions members;
};

struct declared symbols_declared(struct symbols *symbols, uint64_t address)
{
	struct elf_symbol object;
	Dwarf_Die variable, type;
	if (!symbols_object(symbols, address, &object) ||
	    !module_variable(symbols_names_at(symbols, address), object.address, &variable) ||
	    !die_type(&variable, &type))
		return (struct declared){0};
	struct member member = member_at(&type, address - object.address, sizeof(int));
	return (struct declared){member.kind, member.in_integers};
}

static void suggest(struct suggestions *suggestions, const char *name)
{
	for (size_t i = 0; i < suggestions->count; i++)
		if (suggestions->names[i] == name)
			return;
	if (suggestions->count < MAX_SUGGESTIONS)
		suggestions->names[suggestions->count++] = name;
}

static char *list_of(const struct suggestions *suggestions)
{
	char *list = copy_string("");
	for (size_t i = 0; i < suggestions->count; i++) {
		AUTO_FREE char *shorter = list;
		list = format_string("%s%s%.200s", shorter, i ? ", " : "", suggestions->names[i]);
	}
	return list;
}

static bool enter_member(struct cursor *cursor, Dwarf_Die type, const char *patterns, int depth)
{
	if (depth == MAX_NESTING || !strip_aliases(&type) || !is_record(dwarf_tag(&type)))
		return false;
	die_each_child (member, &type) {
		uint64_t start;
		Dwarf_Die inner;
		if (cursor->steps_left-- <= 0)
			return false;
		if (!read_member(&member, &start, &inner))
			continue;
		const char *name = dwarf_diename(&member);
		if (name)
			suggest(&cursor->members, name);
		if (name_matches(name, patterns))
			cursor->type = inner;
		else if (name || !enter_member(cursor, inner, patterns, depth + 1))
			continue;
		cursor->offset += start;
		return true;
	}
	return false;
}

// Takes as many indexes as the array has dimensions: "[2][1]", or Fortran's "(0,2)".
static bool enter_element(struct cursor *cursor, const char **path)
{
	enter_member(cursor, cursor->type, "_M_elems __elems_", 0);
	cursor->members.count = 0;
	Dwarf_Die *array = &cursor->type;
	if (!strip_aliases(array) || dwarf_tag(array) != DW_TAG_array_type)
		return false;
	struct dimension dimensions[MAX_RANK];
	bool fortran = die_is_fortran(array);
	size_t rank = read_dimensions(array, fortran, dimensions);
	uint64_t element = 0, scale = 1;
	for (size_t axis = 0; axis < rank; axis++) {
		if (!**path || !strchr("[(,", **path))
			return false;
		char *end;
		uint64_t index =
			(uint64_t)strtoll(*path + 1, &end, 10) - (uint64_t)dimensions[axis].first;
		if (end == *path + 1 || !*end || !strchr("]),", *end) ||
		    index >= dimensions[axis].count)
			return false;
		*path = end + (*end != ',');
		element = fortran ? element + index * scale
				  : element * dimensions[axis].count + index;
		scale *= dimensions[axis].count;
	}
	if (!rank || !die_type(array, array))
		return false;
	cursor->offset += element * size_of(array);
	return true;
}

// Leaves *path at the part that could not be followed, or at a "+OFFSET", or at its end.
static void follow_path(struct cursor *cursor, const char **path)
{
	while (**path && **path != '+') {
		const char *rest = *path;
		cursor->members.count = 0;
		if (*rest == '.' || *rest == '%') {
			size_t length = strcspn(rest + 1, ".%[(+* ");
			AUTO_FREE char *name = format_string("%.*s", (int)length, rest + 1);
			if (!enter_member(cursor, cursor->type, name, 0))
				return;
			rest += 1 + length;
		} else if (!enter_element(cursor, &rest)) {
			return;
		}
		*path = rest;
	}
}

static struct error *locate(struct module_names *names, struct elf_symbol object, const char *name,
			    const char *path, address_list *ret)
{
	struct cursor cursor = {.steps_left = MAX_STEPS};
	Dwarf_Die variable;
	bool typed = module_variable(names, object.address, &variable) &&
		     die_type(&variable, &cursor.type);
	if (typed)
		follow_path(&cursor, &path);
	int known = (int)(path - name);
	if (*path == '+') {
		char *end;
		uint64_t extra = strtoull(path + 1, &end, 0);
		if (!isdigit((unsigned char)path[1]) || *end ||
		    extra >= object.size - cursor.offset)
			return error_create(EINVAL,
					    "'%s' is not an offset inside %.*s; it has %" PRIu64
					    " bytes",
					    path, known, name, object.size - cursor.offset);
		cursor.offset += extra;
	} else if (*path && !typed) {
		return error_create(EINVAL,
				    "there is no debug information for %.*s; give an offset, "
				    "as in %.*s+0x28, or use --debug-dir",
				    known, name, known, name);
	} else if (*path) {
		AUTO_FREE char *members = list_of(&cursor.members);
		return error_create(EINVAL, "%.*s has no '%s'; %s%s", known, name, path,
				    *members ? "its members include "
					     : "check the indexes; pointers are not followed",
				    members);
	} else if (typed && strip_aliases(&cursor.type) &&
		   dwarf_tag(&cursor.type) == DW_TAG_pointer_type) {
		return error_create(EINVAL,
				    "%s is a pointer; give the address of the lock itself, "
				    "which --all-locks shows while it is held",
				    name);
	}
	vec_push(ret, object.address + cursor.offset);
	return NULL;
}

static const char *last_part(const char *name)
{
	const char *colon = strrchr(name, ':');
	return colon ? colon + 1 : name;
}

static bool is_near(const char *wanted, const char *name)
{
	size_t length = strlen(wanted), other = strlen(name), row[MAX_COMPARED + 1];
	if (length > 2 && strcasestr(name, wanted))
		return true;
	if (length > MAX_COMPARED || other > MAX_COMPARED)
		return false;
	for (size_t j = 0; j <= other; j++)
		row[j] = j;
	for (size_t i = 0; i < length; i++) { // the edit distance
		size_t diagonal = row[0]++;
		for (size_t j = 0; j < other; j++) {
			size_t cost =
				MIN(diagonal + (wanted[i] != name[j]), MIN(row[j], row[j + 1]) + 1);
			diagonal = row[j + 1];
			row[j + 1] = cost;
		}
	}
	return row[other] <= (length > 4 ? 2 : 1);
}

static bool is_called(struct module_names *names, struct elf_symbol object, const char *wanted)
{
	Dwarf_Die variable;
	if (strcmp(object.name, wanted) == 0 || strcmp(demangle(object.name), wanted) == 0)
		return true;
	const char *name = module_variable(names, object.address, &variable)
				   ? die_qualified_name(&variable)
				   : NULL;
	return name && strcmp(name, wanted) == 0;
}

struct error *symbols_look_up(struct symbols *symbols, struct target *target, const char *name,
			      address_list *ret)
{
	const char *path = last_part(name) + strcspn(last_part(name), ".%[(+");
	AUTO_FREE char *wanted = format_string("%.*s", (int)(path - name), name);
	const char *bare = last_part(wanted);
	struct suggestions near = {0};
	struct error *error = NULL;
	size_t before = ret->count;
	vec_each (module, &target->modules) {
		struct module_names *names = symbols_names_at(symbols, module->start);
		if (!names || !*bare)
			continue;
		bool own = !is_runtime_module(module->name);
		vec_each (entry, &module_symtab(names, target)->entries) {
			if (entry->kind != SYMBOL_OBJECT)
				continue;
			struct elf_symbol object = {entry->name, entry->address + module->bias,
						    entry->size};
			if (strstr(entry->name, bare) && is_called(names, object, wanted)) {
				error_destroy(error);
				error = locate(names, object, name, path, ret);
			} else if (own && ret->count == before && near.count < MAX_SUGGESTIONS &&
				   is_near(bare, last_part(demangle(entry->name)))) {
				suggest(&near, demangle(entry->name));
			}
		}
	}
	if (ret->count > before) {
		error_destroy(error);
		return NULL;
	}
	AUTO_FREE char *list = list_of(&near);
	return error
		       ?: error_create(ENOENT,
				       "process %d has no static variable '%s'; %s%s%sfor a lock "
				       "on the heap or in a stripped program, give the address "
				       "that dump shows",
				       target->pid, wanted, *list ? "similar names: " : "", list,
				       *list ? "; " : "");
}
