#include "symbols/member_path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_PATH = 512, MAX_RANK = 16, MAX_TYPE_DEPTH = 64, MAX_STEPS = 4096 };

static const char c_lock_types[] =
	"pthread_mutex_t pthread_rwlock_t pthread_cond_t pthread_spinlock_t pthread_barrier_t "
	"pthread_once_t sem_t mtx_t cnd_t omp_lock_t omp_nest_lock_t GMutex GRecMutex GRWLock "
	"GCond";
// A class is a lock when both its name and its namespace say so.
static const char lock_classes[] =
	"mutex *_mutex condition_variable* once_flag counting_semaphore<* latch barrier<* "
	"Mutex Mutex<* RwLock<* Condvar CondVar Once SpinLock";
static const char lock_namespaces[] = "std::* tbb::* oneapi::* absl::* boost::* lock_api::*";
// The elements of std::array, in libstdc++ and libc++.
static const char hidden_members[] = "_M_elems __elems_";
// The insides of the standard libraries; Rust's tuple fields, __0 and so on, are not.
static const char private_members[] = "_M_* __*";

enum match { MATCH_INSIDE, MATCH_SIZE, MATCH_LOCK }; // better and better

struct path {
	char text[MAX_PATH];
	enum match match;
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

static bool is_lock_type(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	return name_matches(name, c_lock_types) ||
	       (name_matches(name, lock_classes) &&
		name_matches(die_qualified_name(type), lock_namespaces));
}

static bool is_alias(int tag)
{
	return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
	       tag == DW_TAG_atomic_type || tag == DW_TAG_restrict_type;
}

struct dimension {
	int64_t first;
	uint64_t count; // 0 when unknown
};

static size_t read_dimensions(Dwarf_Die *array, bool fortran, struct dimension ret[MAX_RANK])
{
	size_t rank = 0;
	die_each_child (child, array) {
		if (dwarf_tag(&child) != DW_TAG_subrange_type)
			continue;
		if (rank == MAX_RANK)
			return 0;
		Dwarf_Word first, last, count;
		if (!die_number(&child, DW_AT_lower_bound, &first))
			first = fortran;
		if (!die_number(&child, DW_AT_count, &count))
			count = die_number(&child, DW_AT_upper_bound, &last) ? last - first + 1 : 0;
		ret[rank++] = (struct dimension){(int64_t)first, count};
	}
	return rank;
}

// 0 when unknown. dwarf_aggregate_size() does not follow a type into its type unit.
static uint64_t size_of(Dwarf_Die *start)
{
	Dwarf_Die type = *start;
	uint64_t count = 1;
	for (int depth = 0; depth < MAX_TYPE_DEPTH; depth++) {
		Dwarf_Word size;
		int tag = dwarf_tag(&type);
		if (die_number(&type, DW_AT_byte_size, &size))
			return count * size;
		if (tag == DW_TAG_array_type) {
			struct dimension dimensions[MAX_RANK];
			size_t rank = read_dimensions(&type, die_is_fortran(&type), dimensions);
			for (size_t i = 0; i < rank; i++)
				count *= dimensions[i].count;
		} else if (!is_alias(tag)) {
			return dwarf_aggregate_size(&type, &size) == 0 ? count * size : 0;
		}
		if (!die_type(&type, &type))
			break;
	}
	return 0;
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
	if (path.match != MATCH_LOCK && stride < search->size)
		return stop_at(offset);
	for (size_t axis = rank; axis-- > 0;)
		if (search->fortran)
			prepend(&path, "%s%" PRId64 "%s", axis ? "," : "(", indexes[axis],
				axis + 1 == rank ? ")" : "");
		else
			prepend(&path, "[%" PRId64 "]", indexes[axis]);
	return path;
}

// False for what has no fixed place: a static member, a bit-field or a virtual base.
static bool member_offset(Dwarf_Die *member, uint64_t *ret)
{
	int tag = dwarf_tag(member);
	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size))
		return false;
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t count;
	*ret = 0;
	if (!dwarf_attr(member, DW_AT_data_member_location, &location))
		return true;
	if (dwarf_getlocation(&location, &ops, &count) != 0 || count != 1 ||
	    ops[0].atom != DW_OP_plus_uconst)
		return false;
	*ret = ops[0].number;
	return true;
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
		if (!member_offset(&member, &start) || start > offset || !die_type(&member, &inner))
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

static struct path descend(struct search *search, Dwarf_Die *type, uint64_t offset, int depth)
{
	if (depth++ == MAX_TYPE_DEPTH || search->steps_left-- <= 0)
		return stop_at(offset);
	if (is_lock_type(type))
		return (struct path){.match = MATCH_LOCK};
	int tag = dwarf_tag(type);
	Dwarf_Die inner;
	struct path path = stop_at(offset);
	if (is_alias(tag) && die_type(type, &inner))
		return descend(search, &inner, offset, depth);
	if (tag == DW_TAG_array_type)
		path = descend_array(search, type, offset, depth);
	else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
		 tag == DW_TAG_union_type)
		path = descend_members(search, type, offset, depth);
	// With no lock type that we know inside it, this is the program's own kind of lock.
	if (path.match != MATCH_LOCK && offset == 0 && size_of(type) == search->size)
		return (struct path){.match = MATCH_SIZE};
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
