#include "runtimes/hotspot/layout.h"

#include <stdio.h>
#include <string.h>

#include "base/intern.h"

enum { MOST_ROWS = 4096, LARGEST_ROW = 128, LARGEST_OFFSET = 1 << 16, LONGEST_NAME = 96 };
enum presence { SOMETIMES, NEEDED };

static const struct wanted {
	size_t member;
	const char *names;
	enum presence presence;
	bool is_address;
} wanted[] = {
#define OFFSET(name, names, presence) {offsetof(struct jvm_layout, name), names, presence, false},
#define STATIC(name, names, presence) {offsetof(struct jvm_layout, name), names, presence, true},
#define NUMBER OFFSET
#include "runtimes/hotspot/layout.def"
};

static const char all_names[] =
#define OFFSET(name, names, presence) names " "
#define STATIC OFFSET
#define NUMBER OFFSET
#include "runtimes/hotspot/layout.def"
	;

// Each table comes with symbols that give the size of a row and the places of its columns.
static const struct table {
	const char *rows, *prefix;
	const char *name, *member, *value, *address;
	size_t value_size;
} tables[] = {
	{"Structs", "StructEntry", "TypeNameOffset", "FieldNameOffset", "OffsetOffset",
	 "AddressOffset", 8},
	{"Types", "TypeEntry", "TypeNameOffset", NULL, "SizeOffset", NULL, 8},
	{"IntConstants", "IntConstantEntry", "NameOffset", NULL, "ValueOffset", NULL, 4},
	{"LongConstants", "LongConstantEntry", "NameOffset", NULL, "ValueOffset", NULL, 8},
};

struct source {
	struct target *target;
	struct symbols *symbols;
	const struct module *libjvm;
};

void read_c_string(struct target *target, uint64_t address, char *buffer, size_t size)
{
	buffer[target_read_some(target, address, buffer, size - 1)] = '\0';
}

static uint64_t exported(const struct source *source, const char *prefix, const char *suffix)
{
	char name[LONGEST_NAME];
	struct elf_symbol symbol;
	uint64_t value;
	snprintf(name, sizeof(name), "gHotSpotVM%s%s", prefix, suffix ?: "");
	return suffix && symbols_find(source->symbols, source->libjvm, name, &symbol) &&
			       target_read_pointer(source->target, symbol.address, &value)
		       ? value
		       : 0;
}

static uint64_t column(const uint8_t *row, uint64_t offset, size_t size)
{
	uint64_t value = 0;
	if (offset <= LARGEST_ROW - size)
		memcpy(&value, row + offset, size);
	return value;
}

static bool is_among(const char *name, const char *names)
{
	size_t length = strlen(name);
	for (const char *at = names; length && (at = strstr(at, name)); at++)
		if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

static int64_t *member_of(struct jvm_layout *layout, const struct wanted *entry)
{
	return (int64_t *)((char *)layout + entry->member);
}

static void keep(struct jvm_layout *layout, const char *name, uint64_t value, uint64_t address)
{
	if (!is_among(name, all_names))
		return;
	for (const struct wanted *entry = wanted; entry < wanted + ARRAY_SIZE(wanted); entry++)
		if ((entry->is_address ? (int64_t)address > 0 : value < LARGEST_OFFSET) &&
		    is_among(name, entry->names))
			*member_of(layout, entry) = (int64_t)(entry->is_address ? address : value);
}

static void read_table(const struct source *source, const struct table *table,
		       struct jvm_layout *ret)
{
	uint64_t rows = exported(source, table->rows, "");
	uint64_t stride = exported(source, table->prefix, "ArrayStride");
	uint64_t name_at = exported(source, table->prefix, table->name);
	uint64_t member_at = exported(source, table->prefix, table->member);
	uint64_t value_at = exported(source, table->prefix, table->value);
	uint64_t address_at = exported(source, table->prefix, table->address);
	uint8_t row[LARGEST_ROW] = {0};
	for (size_t i = 0; i < MOST_ROWS && stride && stride <= sizeof(row); i++) {
		char name[2 * LONGEST_NAME];
		if (!target_read(source->target, rows + i * stride, row, stride) ||
		    !column(row, name_at, 8))
			return;
		read_c_string(source->target, column(row, name_at, 8), name, LONGEST_NAME);
		if (table->member)
			read_c_string(source->target, column(row, member_at, 8),
				      stpcpy(name + strlen(name), "::"), LONGEST_NAME - 2);
		keep(ret, name, column(row, value_at, table->value_size),
		     table->address ? column(row, address_at, 8) : 0);
	}
}

const char *jvm_layout_read(struct target *target, struct symbols *symbols,
			    const struct module *libjvm, struct jvm_layout *ret)
{
	struct source source = {target, symbols, libjvm};
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		*member_of(ret, &wanted[i]) = ABSENT;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		read_table(&source, &tables[i], ret);
	for (const struct wanted *entry = wanted; entry < wanted + ARRAY_SIZE(wanted); entry++) {
		if (entry->presence != NEEDED || *member_of(ret, entry) != ABSENT)
			continue;
		AUTO_FREE char *why = format_string(
			"its tables lack %.*s, so it is no HotSpot of JDK %d to %d",
			(int)strcspn(entry->names, " "), entry->names, OLDEST_JDK, NEWEST_JDK);
		return intern(why);
	}
	return NULL;
}
