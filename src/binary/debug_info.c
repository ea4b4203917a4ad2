#include "binary/debug_info.h"

#include <string.h>

#include "base/hash.h"
#include "binary/cache.h"
#include "binary/dwarf_file.h"
#include "binary/ranges.h"

// Linkers give the code that they discard an address of 0 or 1, where it may overlap real code.
enum { FIRST_REAL_ADDRESS = 2 };
enum { MAX_GUESSES = 48 }; // after so many, one scan of all units is the cheaper way

// The value of each range is an offset in the DWARF that die is from.
struct unit {
	UT_hash_handle hh; // by die.addr
	Dwarf_Die die;
	struct dwarf_file alone; // may be unused
	struct ranges functions, variables;
};

struct debug_info {
	struct cache regions;
	struct dwarf_file own, shared;
	struct ranges listed; // the units' headers, from .debug_aranges, which clang does not write
	struct ranges scanned; // all the units' entries, read only when that list fails us
	bool has_scanned;
	unsigned guesses;
	struct unit *units;
};

static uint64_t read_number(const char *at, size_t size)
{
	uint64_t number = 0;
	memcpy(&number, at, size);
	return number;
}

// Not dwarf_getaranges(), which loads every unit. A 64-bit table ends the list.
static void read_aranges(struct debug_info *info)
{
	enum { LENGTH_SIZE = 4, UNIT_AT = 6, ADDRESS_SIZE_AT = 10, PAIRS_AT = 16 };
	for (struct bytes rest = info->own.aranges; rest.size >= PAIRS_AT;) {
		size_t length = LENGTH_SIZE + read_number(rest.at, LENGTH_SIZE);
		size_t word = read_number(rest.at + ADDRESS_SIZE_AT, 2); // with no segments
		if (length > rest.size || length < PAIRS_AT || (word != 4 && word != 8))
			break;
		for (size_t at = PAIRS_AT; at + 2 * word <= length; at += 2 * word) {
			uint64_t start = read_number(rest.at + at, word);
			if (start >= FIRST_REAL_ADDRESS)
				ranges_add(&info->listed, start,
					   read_number(rest.at + at + word, word),
					   read_number(rest.at + UNIT_AT, LENGTH_SIZE));
		}
		rest = (struct bytes){rest.at + length, rest.size - length};
	}
	ranges_sort(&info->listed);
}

struct debug_info *debug_info_create(const struct elf_file *file, const struct elf_file *shared)
{
	struct dwarf_file own;
	if (!elf_file_has_dwarf(file) || !dwarf_file_init(&own, file, DWARF_NAMES))
		return NULL;
	struct debug_info *info = allocate(1, sizeof(*info));
	info->own = own;
	if (shared && dwarf_file_init(&info->shared, shared, DWARF_NAMES))
		dwarf_setalt(own.dwarf, info->shared.dwarf);
	read_aranges(info);
	return info;
}

static void unit_destroy(struct unit *unit)
{
	ranges_deinit(&unit->functions);
	ranges_deinit(&unit->variables);
	dwarf_file_deinit(&unit->alone);
	free(unit);
}

void debug_info_destroy(struct debug_info *info)
{
	if (!info)
		return;
	hash_destroy(info->units, unit_destroy);
	ranges_deinit(&info->listed);
	ranges_deinit(&info->scanned);
	dwarf_file_deinit(&info->own);
	dwarf_file_deinit(&info->shared);
	cache_clear(&info->regions);
	free(info);
}

void debug_info_need_locations(struct debug_info *info)
{
	dwarf_file_need_locations(&info->own);
}

static void add_code_ranges(struct ranges *ranges, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start >= FIRST_REAL_ADDRESS && end > start)
			ranges_add(ranges, start, end - start, dwarf_dieoffset(die));
}

struct unit_cursor {
	Dwarf_Off start, end;
	uint8_t address_size, offset_size;
	Dwarf_Off die_offset;
};

// Not dwarf_get_units(), which can open the .dwo file that a unit names.
static bool next_unit(struct debug_info *info, struct unit_cursor *cursor)
{
	size_t header_size;
	cursor->start = cursor->end;
	if (dwarf_nextcu(info->own.dwarf, cursor->start, &cursor->end, &header_size, NULL,
			 &cursor->address_size, &cursor->offset_size) != 0)
		return false;
	cursor->die_offset = cursor->start + header_size;
	return cursor->end > cursor->start && cursor->end <= info->own.info.size;
}

static void scan_units(struct debug_info *info)
{
	info->has_scanned = true;
	Dwarf_Die die;
	for (struct unit_cursor cursor = {0}; next_unit(info, &cursor);)
		if (dwarf_offdie(info->own.dwarf, cursor.die_offset, &die))
			add_code_ranges(&info->scanned, &die);
	ranges_sort(&info->scanned);
}

static bool static_address(Dwarf_Die *variable, Dwarf_Addr *ret)
{
	Dwarf_Attribute location, slot;
	Dwarf_Block block;
	// Most variables are on the stack: check the first byte before having libdw parse them.
	if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &location), &block) != 0 ||
	    block.length == 0 || (block.data[0] != DW_OP_addr && block.data[0] != DW_OP_addrx))
		return false;
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_getlocation(&location, &ops, &count) != 0 || count == 0)
		return false;
	*ret = ops[0].number;
	if (ops[0].atom == DW_OP_addrx &&
	    (dwarf_getlocation_attr(&location, ops, &slot) != 0 || dwarf_formaddr(&slot, ret) != 0))
		return false;
	if (count == 2 && ops[1].atom == DW_OP_plus_uconst) { // globals merged into one block
		*ret += ops[1].number;
		return true;
	}
	return count == 1;
}

// *budget bounds the walk: sibling links that point into an entry's own children could otherwise
// make it exponential.
static void index_scope(struct unit *unit, Dwarf_Die *scope, int depth, size_t *budget)
{
	die_each_child (child, scope) {
		if (*budget == 0)
			return;
		--*budget;
		Dwarf_Addr address;
		switch (dwarf_tag(&child)) {
		case DW_TAG_variable:
			if (static_address(&child, &address))
				ranges_add(&unit->variables, address, 1, dwarf_dieoffset(&child));
			continue;
		case DW_TAG_subprogram:
			if (dwarf_hasattr(&child, DW_AT_low_pc) ||
			    dwarf_hasattr(&child, DW_AT_ranges))
				add_code_ranges(&unit->functions, &child);
			break;
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_common_block:
		case DW_TAG_lexical_block:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type:
			break;
		default:
			continue;
		}
		if (depth < MAX_DIE_DEPTH)
			index_scope(unit, &child, depth + 1, budget);
	}
}

static struct unit *known_unit(struct debug_info *info, const void *entry)
{
	struct unit *unit;
	HASH_FIND_PTR(info->units, &entry, unit);
	return unit;
}

static struct unit *indexed_unit(struct debug_info *info, Dwarf_Die *die)
{
	struct unit *unit = known_unit(info, die->addr);
	if (unit)
		return unit;
	unit = allocate(1, sizeof(*unit));
	unit->die = *die;
	size_t budget = info->own.info.size;
	index_scope(unit, die, 0, &budget);
	ranges_sort(&unit->functions);
	ranges_sort(&unit->variables);
	HASH_ADD_PTR(info->units, die.addr, unit);
	return unit;
}

static bool find_entry(Dwarf *dwarf, const struct ranges *ranges, uint64_t address, Dwarf_Die *ret)
{
	const struct range *range = ranges_find(ranges, address);
	return range && dwarf_offdie(dwarf, range->value, ret);
}

static bool find_variable(const struct unit *unit, uint64_t address, Dwarf_Die *ret)
{
	return find_entry(dwarf_cu_getdwarf(unit->die.cu), &unit->variables, address, ret);
}

bool debug_info_function(struct debug_info *info, Dwarf_Die *unit, uint64_t pc, Dwarf_Die *ret)
{
	const struct unit *indexed = indexed_unit(info, unit);
	return find_entry(dwarf_cu_getdwarf(indexed->die.cu), &indexed->functions, pc, ret);
}

static bool find_listed_unit(struct debug_info *info, uint64_t pc, Dwarf_Die *ret)
{
	const struct range *range = ranges_find(&info->listed, pc);
	struct unit_cursor cursor = {.end = range ? range->value : 0};
	if (!range || !next_unit(info, &cursor) || cursor.die_offset >= cursor.end)
		return false;
	const struct unit *known = known_unit(info, info->own.info.at + cursor.die_offset);
	if (known) {
		*ret = known->die;
		return true;
	}
	struct dwarf_file alone;
	struct bytes contents = {info->own.info.at + cursor.start, cursor.end - cursor.start};
	if (!dwarf_file_init_unit(&alone, &info->own, contents))
		return dwarf_offdie(info->own.dwarf, cursor.die_offset, ret) &&
		       indexed_unit(info, ret);
	if (info->shared.dwarf)
		dwarf_setalt(alone.dwarf, info->shared.dwarf);
	if (!dwarf_offdie(alone.dwarf, cursor.die_offset - cursor.start, ret)) {
		dwarf_file_deinit(&alone);
		return false;
	}
	indexed_unit(info, ret)->alone = alone;
	return true;
}

const char *debug_info_region(struct debug_info *info, Dwarf_Die *region)
{
	const char **name = cache_find(&info->regions, (uintptr_t)region->addr, 0);
	if (!name) {
		name = cache_add(&info->regions, SIZE_MAX, (uintptr_t)region->addr, 0,
				 sizeof(*name));
		*name = die_region_name(region);
	}
	return *name;
}

// The unit's part of .debug_addr, whose length comes just before it.
static struct bytes address_table(struct debug_info *info, const struct unit_cursor *cursor)
{
	struct bytes all = info->own.addresses;
	Dwarf_Die die;
	Dwarf_Word base, length = 0;
	if (!all.at || !dwarf_offdie(info->own.dwarf, cursor->die_offset, &die) ||
	    !die_number(&die, DW_AT_addr_base, &base) || base > all.size ||
	    cursor->offset_size > sizeof(length) || base < 4u + cursor->offset_size)
		return (struct bytes){0};
	memcpy(&length, all.at + base - 4 - cursor->offset_size, cursor->offset_size);
	return (struct bytes){all.at + base, length < all.size - base ? length : all.size - base};
}

static bool holds_address(struct bytes table, const struct unit_cursor *cursor, uint64_t address)
{
	return table.at &&
	       memmem(table.at, table.size, &address, cursor->address_size == 4 ? 4 : 8);
}

// Reading every unit's ranges is slow in a large program. The right unit has usually been used
// already, or has the start of the function in its address table.
static bool guess_unit(struct debug_info *info, uint64_t pc, uint64_t function, Dwarf_Die *ret)
{
	for (struct unit *unit = info->units; unit; unit = unit->hh.next)
		if (ranges_find(&unit->functions, pc)) {
			*ret = unit->die;
			return true;
		}
	if (!info->own.addresses.at || !function || info->guesses++ >= MAX_GUESSES)
		return false;
	for (struct unit_cursor cursor = {0}; next_unit(info, &cursor);)
		if (holds_address(address_table(info, &cursor), &cursor, function) &&
		    dwarf_offdie(info->own.dwarf, cursor.die_offset, ret) &&
		    dwarf_haspc(ret, pc) == 1)
			return true;
	return false;
}

bool debug_info_unit(struct debug_info *info, uint64_t pc, uint64_t function, Dwarf_Die *ret)
{
	if (find_listed_unit(info, pc, ret))
		return true;
	if (!info->has_scanned) {
		if (guess_unit(info, pc, function, ret))
			return true;
		scan_units(info);
	}
	return find_entry(info->own.dwarf, &info->scanned, pc, ret);
}

// No table leads from data to its unit. But the unit must spell out the address, and searching
// for those bytes is many times faster than parsing it.
static bool unit_mentions(struct debug_info *info, const struct unit_cursor *cursor,
			  uint64_t address)
{
	struct bytes table = address_table(info, cursor);
	if (table.at)
		return holds_address(table, cursor, address);
	unsigned char operation[1 + sizeof(address)] = {DW_OP_addr};
	memcpy(operation + 1, &address, sizeof(address));
	struct bytes unit = {info->own.info.at + cursor->start, cursor->end - cursor->start};
	if (memmem(unit.at, unit.size, operation, cursor->address_size == 4 ? 5 : 9))
		return true;
	image_evict(unit.at, unit.size);
	return false;
}

bool debug_info_variable(struct debug_info *info, uint64_t address, Dwarf_Die *ret)
{
	// A lock is often defined beside the code that waits for it.
	for (struct unit *unit = info->units; unit; unit = unit->hh.next)
		if (find_variable(unit, address, ret))
			return true;
	Dwarf_Die die;
	for (struct unit_cursor cursor = {0}; next_unit(info, &cursor);)
		if (unit_mentions(info, &cursor, address) &&
		    dwarf_offdie(info->own.dwarf, cursor.die_offset, &die) &&
		    find_variable(indexed_unit(info, &die), address, ret))
			return true;
	return false;
}
