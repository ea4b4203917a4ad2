#include "symbols/member_path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"
#include "symbols/types.h"

enum { MAX_PATH = 512, MAX_STEPS = 4096 };

// The elements of std::array, in libstdc++ and libc++.
static const char hidden_members[] = "_M_elems __elems_";
// The insides of the standard libraries; Rust's tuple fields, __0 and so on, are not.
static const char private_members[] = "_M_* __*";

enum match { MATCH_INSIDE, MATCH_SIZE, MATCH_LOCK }; // better and better

struct path {
	char text[MAX_PATH];
	enum match match;
	const struct lock_kind *kind; // of a known lock type that begins exactly here
	bool in_integers;	      // the offset lies in an int, or an array of them
	// The innermost class that has the lock as a member, and how much of text's end follows it.
	const char *owner;
	size_t owned_length;
	bool owner_is_wrapper;
};

struct search {
	uint64_t size;
	bool fortran;
	int steps_left; // nested unions multiply the ways down
};

static struct path descend(struct search *search, Dwarf_Die *type, uint64_t offset, int depth);

PRINTF_LIKE(2, 3) static void prepend(struct path *path, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *prefix = vformat_string(format, args);
	va_end(args);
	AUTO_FREE char *whole = format_string("%s%s", prefix, path->text);
	snprintf(path->text, sizeof(path->text), "%s", whole);
}

static struct path stop_at(uint64_t offset)
{
	struct path path = {.match = MATCH_INSIDE};
	if (offset)
		prepend(&path, "+0x%" PRIx64, offset);
	return path;
}

static struct path descend_array(struct search *search, Dwarf_Die *array, uint64_t offset,
				 int depth)
{
	struct dimension dimensions[MAX_RANK];
	size_t rank = read_dimensions(array, search->fortran, dimensions);
	Dwarf_Die element;
	uint64_t stride = die_type(array, &element) ? size_of(&element) : 0;
	if (!rank || !stride)
		return stop_at(offset);

	// The index that varies fastest is C's last and Fortran's first.
	int64_t indexes[MAX_RANK];
	uint64_t rest = offset / stride;
	for (size_t i = 0; i < rank; i++) {
		size_t axis = search->fortran ? i : rank - 1 - i;
		uint64_t count = i + 1 < rank ? dimensions[axis].count : UINT64_MAX;
		if (!count)
			return stop_at(offset);
		indexes[axis] = (int64_t)(rest % count + (uint64_t)dimensions[axis].first);
		rest /= count;
	}
	struct path path = descend(search, &element, offset % stride, depth);
	// A lock placed in an array of bytes is not one of its elements.
	if (path.match != MATCH_LOCK && stride < search->size) {
		struct path whole = stop_at(offset);
		whole.in_integers = path.in_integers;
		return whole;
	}
	for (size_t axis = rank; axis-- > 0;)
		if (search->fortran)
			prepend(&path, "%s%" PRId64 "%s", axis ? "," : "(", indexes[axis],
				axis + 1 == rank ? ")" : "");
		else
			prepend(&path, "[%" PRId64 "]", indexes[axis]);
	return path;
}

static bool is_private(const char *name)
{
	return name_matches(name, private_members) && !name_matches(name, hidden_members) &&
	       !(name[2] >= '0' && name[2] <= '9');
}

// Members overlap in unions and with empty bases, so each that covers offset gets a try.
static struct path descend_members(struct search *search, Dwarf_Die *type, uint64_t offset,
				   int depth)
{
	struct path best = stop_at(offset);
	uint64_t best_start = 0;
	bool found = false;
	die_each_child (member, type) {
		uint64_t start;
		Dwarf_Die inner;
		if (!read_member(&member, &start, &inner) || start > offset)
			continue;
		// A flexible array, or a class that this unit only declares, has no size.
		uint64_t size = size_of(&inner), within = offset - start;
		const char *name = dwarf_diename(&member);
		if ((size && within >= size) || is_private(name))
			continue;
		struct path path = descend(search, &inner, within, depth);
		if (path.match != MATCH_LOCK && size && search->size > size - within)
			continue;
		if (name && !name_matches(name, hidden_members))
			prepend(&path, "%s%.*s", search->fortran ? "%" : ".", MAX_PATH, name);
		else if (!path.text[0] || path.text[0] == '+')
			memcpy(path.text, stop_at(offset).text, sizeof(path.text));
		if (!found || path.match > best.match ||
		    (path.match == best.match && start > best_start)) {
			best = path;
			best_start = start;
		}
		found = true;
	}
	return best;
}

// A class that only wraps a lock says little about it, so the next one out takes its place.
static void note_owner(const struct search *search, Dwarf_Die *type, struct path *path)
{
	size_t length = strlen(path->text);
	if (path->match == MATCH_INSIDE || path->text[0] != '.' || !dwarf_diename(type) ||
	    (path->owner && (!path->owner_is_wrapper || length == path->owned_length)))
		return;
	const char *name = die_qualified_name(type);
	if (name_matches(name, "std::* __*"))
		return;
	path->owner = name;
	path->owned_length = length;
	path->owner_is_wrapper = size_of(type) == search->size ||
				 name_matches(dwarf_diename(type), "*Mutex *mutex *mutex_t *Lock");
}

static struct path descend(struct search *search, Dwarf_Die *type, uint64_t offset, int depth)
{
	if (depth++ == MAX_TYPE_DEPTH || search->steps_left-- <= 0)
		return stop_at(offset);
	if (is_lock_type(type))
		return (struct path){.match = MATCH_LOCK,
				     .kind = offset ? NULL : lock_type_kind(type)};
	int tag = dwarf_tag(type);
	Dwarf_Die inner;
	struct path path = stop_at(offset);
	if (is_alias(tag) && die_type(type, &inner)) {
		path = descend(search, &inner, offset, depth);
		if (!dwarf_diename(&inner))
			note_owner(search, type, &path);
		return path;
	}
	path.in_integers = tag == DW_TAG_base_type && size_of(type) == sizeof(int);
	if (tag == DW_TAG_array_type)
		path = descend_array(search, type, offset, depth);
	else if (is_record(tag))
		path = descend_members(search, type, offset, depth);
	// With no lock type that we know inside it, this is the program's own kind of lock.
	if (path.match != MATCH_LOCK && offset == 0 && size_of(type) == search->size)
		return (struct path){.match = MATCH_SIZE, .in_integers = path.in_integers};
	if (is_record(tag))
		note_owner(search, type, &path);
	return path;
}

const char *member_path(Dwarf_Die *variable, uint64_t offset, uint64_t size)
{
	const char *name = die_qualified_name(variable);
	if (!name)
		return NULL;
	struct search search = {size, die_is_fortran(variable), MAX_STEPS};
	Dwarf_Die type;
	struct path path =
		die_type(variable, &type) ? descend(&search, &type, offset, 0) : stop_at(offset);
	AUTO_FREE char *whole = format_string("%s%s", name, path.text);
	return intern(whole);
}

struct member member_at(Dwarf_Die *type, uint64_t offset, uint64_t size)
{
	struct search search = {size, die_is_fortran(type), MAX_STEPS};
	struct path path = descend(&search, type, offset, 0);
	struct member member = {.kind = path.kind, .in_integers = path.in_integers};
	size_t length = strlen(path.text);
	if (path.owner && (path.kind || path.match == MATCH_SIZE) && length + 1 < MAX_PATH &&
	    path.owned_length <= length) {
		AUTO_FREE char *name = format_string("%s::%s", path.owner,
						     path.text + length - path.owned_length + 1);
		member.name = intern(name);
		member.in_wrapper = path.owner_is_wrapper;
	}
	return member;
}
