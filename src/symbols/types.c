#include "symbols/types.h"

#include "arch/libc.h"
#include "base/text.h"

static const char c_lock_types[] =
	"pthread_mutex_t pthread_rwlock_t pthread_cond_t pthread_spinlock_t pthread_barrier_t "
	"pthread_once_t sem_t mtx_t cnd_t omp_lock_t omp_nest_lock_t GMutex GRecMutex GRWLock "
	"GCond";
// A class is a lock when both its name and its namespace say so.
static const char lock_classes[] =
	"mutex *_mutex condition_variable* once_flag counting_semaphore<* latch barrier<* "
	"Mutex Mutex<* RwLock<* Condvar CondVar Once SpinLock";
static const char lock_namespaces[] = "std::* tbb::* oneapi::* absl::* boost::* lock_api::*";

bool is_lock_type(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	return name_matches(name, c_lock_types) ||
	       (name_matches(name, lock_classes) &&
		name_matches(die_qualified_name(type), lock_namespaces));
}

bool is_alias(int tag)
{
	return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
	       tag == DW_TAG_atomic_type || tag == DW_TAG_restrict_type;
}

size_t read_dimensions(Dwarf_Die *array, bool fortran, struct dimension ret[MAX_RANK])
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

// dwarf_aggregate_size() does not follow a type into its type unit.
uint64_t size_of(Dwarf_Die *start)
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

bool read_member(Dwarf_Die *member, uint64_t *offset, Dwarf_Die *type)
{
	int tag = dwarf_tag(member);
	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size) ||
	    !die_type(member, type))
		return false;
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t count;
	*offset = 0;
	if (!dwarf_attr(member, DW_AT_data_member_location, &location))
		return true;
	if (dwarf_getlocation(&location, &ops, &count) != 0 || count != 1 ||
	    ops[0].atom != DW_OP_plus_uconst)
		return false;
	*offset = ops[0].number;
	return true;
}

bool is_record(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool strip_aliases(Dwarf_Die *type)
{
	for (int depth = 0; is_alias(dwarf_tag(type)) && !is_lock_type(type); depth++)
		if (depth == MAX_TYPE_DEPTH || !die_type(type, type))
			return false;
	return true;
}

const struct lock_kind *lock_type_kind(Dwarf_Die *type)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(dwarf_getelf(dwarf_cu_getdwarf(type->cu)), &header))
		return &kind_other;
	const struct libc_layout *libc = libc_layout_of(header.e_machine);
	const char *name = dwarf_diename(type);
	uint64_t size = size_of(type);
	if (size == libc->mutex.size && name_matches(name, "*mutex *mutex_t mtx_t"))
		return &kind_mutex;
	if (size == libc->rwlock.size && name_matches(name, "pthread_rwlock_t shared_*mutex"))
		return &kind_rwlock;
	return &kind_other;
}
