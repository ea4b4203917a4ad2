#include "runtimes/go/pclntab.h"

#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "base/text.h"

enum { PAGE = 4096, MAX_PAGES = 4096, MAX_SITES = 100000 };
enum { MAX_NAME = 1024, MAX_FUNCTIONS = 1 << 22, MAX_VALUE_STEPS = 1 << 18 };
enum { MAX_SEARCHED_BYTES = 256 << 20, FUNCTIONS_SEARCHED = 50000 };

// The table begins with a number that names its format.
static const struct pclntab_format {
	uint32_t magic;
	unsigned record_size; // it ends in an id, flags, a gap and the number of its data
	unsigned call_size, call_name, call_parent; // an entry in a tree of inlined calls
} formats[] = {
	{0xfffffff0, 40, 20, 12, 16},
	{0xfffffff1, 44, 16, 4, 8},
};

// In a function's record.
enum {
	RECORD_NAME = 4,
	RECORD_DEFER_RETURN = 12,
	RECORD_SP_TABLE = 16,
	RECORD_FILE_TABLE = 20,
	RECORD_LINE_TABLE = 24,
	RECORD_TABLE_COUNT = 28,
	RECORD_UNIT = 32,
	TABLE_INLINED_CALL = 2,
};

// The words of runtime.moduledata. A slice takes three. After text, they differ between versions.
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_UNITS = 4,
	MODULE_FILES = 7,
	MODULE_VALUES = 10,
	MODULE_RECORDS = 13,
	MODULE_INDEX = 16,
	MODULE_MIN_PC = 20,
	MODULE_MAX_PC = 21,
	MODULE_TEXT = 22,
	MODULE_WORDS = 56,
};

enum { HEADER_QUANTUM = 6, HEADER_POINTER_SIZE = 7, HEADER_COUNT = 8, HEADER_NAMES = 32 };

static const uint8_t *page_at(struct pclntab *table, uint64_t address)
{
	uint8_t *page = cache_find(&table->pages, address, 0);
	if (!page) {
		page = cache_add(&table->pages, MAX_PAGES, address, 0, PAGE);
		if (address >= table->start && address < table->end)
			target_read_some(table->code->target, address, page, PAGE);
	}
	return page;
}

void pclntab_read(struct pclntab *table, uint64_t address, void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % PAGE, part = MIN(size - done, PAGE - offset);
		memcpy((char *)buffer + done, page_at(table, address + done - offset) + offset,
		       part);
		done += part;
	}
}

uint64_t pclntab_number(struct pclntab *table, uint64_t address, size_t size)
{
	uint64_t number = 0;
	pclntab_read(table, address, &number, size);
	return number;
}

static uint32_t u32_at(struct pclntab *table, uint64_t address)
{
	return (uint32_t)pclntab_number(table, address, 4);
}

uint32_t pclntab_varint(struct pclntab *table, uint64_t *address)
{
	uint64_t bytes = pclntab_number(table, *address, 5), value = 0;
	for (unsigned shift = 0;; shift += 7, bytes >>= 8) {
		value |= (bytes & 0x7f) << shift;
		++*address;
		if (!(bytes & 0x80))
			return (uint32_t)value;
	}
}

static void read_name(struct pclntab *table, uint64_t address, char name[MAX_NAME])
{
	enum { STEP = 64 };
	for (size_t at = 0; at < MAX_NAME; at += STEP) {
		pclntab_read(table, address + at, name + at, STEP);
		if (memchr(name + at, 0, STEP))
			return;
	}
	name[MAX_NAME - 1] = '\0';
}

static const char *name_at(struct pclntab *table, uint64_t address)
{
	char name[MAX_NAME];
	read_name(table, address, name);
	return *name ? intern(name) : NULL;
}

// What one of a function's tables of steps has for address, or -1.
static int32_t value_at(struct pclntab *table, const struct go_site *site, uint32_t offset,
			uint64_t address)
{
	uint64_t next = table->values + offset, pc = site->entry;
	uint32_t value = UINT32_MAX;
	for (unsigned steps = 0; offset && steps < MAX_VALUE_STEPS; steps++) {
		uint32_t change = pclntab_varint(table, &next);
		if (!change && steps)
			break;
		value += (change >> 1) ^ -(change & 1);
		pc += (uint64_t)pclntab_varint(table, &next) * table->quantum;
		if (address < pc)
			return (int32_t)value;
	}
	return -1;
}

static int32_t record_value(struct pclntab *table, const struct go_site *site, unsigned field,
			    uint64_t address)
{
	return value_at(table, site, u32_at(table, site->record + field), address);
}

static struct go_site function_at(struct pclntab *table, uint64_t number)
{
	uint32_t row[3]; // its entry, its record, and the next entry
	pclntab_read(table, table->index + 8 * number, row, sizeof(row));
	return (struct go_site){.entry = table->text + row[0],
				.end = table->text + row[2],
				.record = table->records + row[1]};
}

// Relative to function_data; UINT32_MAX when it has none.
static uint32_t data_offset(struct pclntab *table, const struct go_site *site, unsigned which)
{
	uint64_t tables = site->record + table->format->record_size;
	uint64_t skipped = u32_at(table, site->record + RECORD_TABLE_COUNT);
	return which < pclntab_number(table, tables - 1, 1)
		       ? u32_at(table, tables + 4 * (skipped + which))
		       : UINT32_MAX;
}

uint64_t pclntab_data(struct pclntab *table, const struct go_site *site, enum function_data which)
{
	uint32_t offset = data_offset(table, site, which);
	return offset != UINT32_MAX ? table->function_data + offset : 0;
}

// The name of the call that is inlined at *address, which becomes the place of that call; or NULL.
static const char *leave_inlined(struct pclntab *table, const struct go_site *site,
				 uint64_t *address)
{
	const struct pclntab_format *format = table->format;
	uint64_t tree = pclntab_data(table, site, DATA_INLINED_CALLS);
	if (!tree || u32_at(table, site->record + RECORD_TABLE_COUNT) <= TABLE_INLINED_CALL)
		return NULL;
	int32_t index =
		record_value(table, site, format->record_size + 4 * TABLE_INLINED_CALL, *address);
	if (index < 0)
		return NULL;
	uint64_t call = tree + (uint64_t)index * format->call_size;
	*address = site->entry + u32_at(table, call + format->call_parent);
	return name_at(table, table->names + u32_at(table, call + format->call_name));
}

static void describe_site(struct pclntab *table, uint64_t address, struct go_site *site)
{
	site->name = name_at(table, table->names + u32_at(table, site->record + RECORD_NAME));
	site->sp_delta = record_value(table, site, RECORD_SP_TABLE, address);
	site->id = (uint8_t)pclntab_number(table, site->record + table->format->record_size - 4, 1);
	site->flags =
		(uint8_t)pclntab_number(table, site->record + table->format->record_size - 3, 1);
	site->defers = u32_at(table, site->record + RECORD_DEFER_RETURN) != 0;
	site->part = (uint8_t)go_part_of(site->name);
	site->package = go_closed_package(site->name);
	const char *inlined;
	for (int depth = 0; depth < MAX_INLINED && (inlined = leave_inlined(table, site, &address));
	     depth++)
		if (part_is_method(go_part_of(inlined)))
			site->method = (uint8_t)go_part_of(inlined);
	if (part_is_method(site->part))
		site->method = site->part;
}

bool pclntab_site(struct pclntab *table, uint64_t address, struct go_site *ret)
{
	if (!pclntab_covers(table, address))
		return false;
	const struct go_site *known = cache_find(&table->sites, address, 0);
	if (known) {
		*ret = *known;
		return ret->name;
	}
	uint64_t low = 0;
	for (uint64_t high = table->function_count; high - low > 1;) {
		uint64_t middle = (low + high) / 2;
		*(function_at(table, middle).entry <= address ? &low : &high) = middle;
	}
	*ret = function_at(table, low);
	if (ret->entry <= address && address < ret->end)
		describe_site(table, address, ret);
	// An external linker may have put C code in between, which has no table.
	if (ret->sp_delta < 0)
		ret->name = NULL;
	memcpy(cache_add(&table->sites, MAX_SITES, address, 0, sizeof(*ret)), ret, sizeof(*ret));
	return ret->name;
}

// The runtime is linked first.
bool pclntab_find(struct pclntab *table, const char *name, struct go_site *ret)
{
	char found[128];
	size_t size = MIN(strlen(name) + 1, sizeof(found));
	for (uint64_t i = 0; i < table->function_count && i < FUNCTIONS_SEARCHED; i++) {
		struct go_site site = function_at(table, i);
		pclntab_read(table, table->names + u32_at(table, site.record + RECORD_NAME), found,
			     size);
		if (memcmp(found, name, size) == 0)
			return pclntab_site(table, site.entry, ret);
	}
	return false;
}

static const char *file_at(struct pclntab *table, const struct go_site *site, uint64_t address)
{
	int32_t number = record_value(table, site, RECORD_FILE_TABLE, address);
	uint64_t unit = u32_at(table, site->record + RECORD_UNIT);
	uint32_t offset = number < 0 ? UINT32_MAX
				     : u32_at(table, table->units + 4 * (unit + (uint64_t)number));
	return offset == UINT32_MAX ? NULL : name_at(table, table->files + offset);
}

size_t pclntab_frames(struct pclntab *table, const struct trace_frame *frame,
		      struct frame ret[MAX_INLINED])
{
	uint64_t address = frame_address(frame);
	struct go_site site;
	size_t count = 0;
	for (bool more = pclntab_site(table, address, &site); more; count++) {
		const char *file = file_at(table, &site, address);
		int32_t line = record_value(table, &site, RECORD_LINE_TABLE, address);
		const char *inlined =
			count + 1 < MAX_INLINED ? leave_inlined(table, &site, &address) : NULL;
		const char *function = inlined ?: site.name;
		ret[count] = (struct frame){.pc = frame->pc,
					    .offset = frame->pc - table->bias,
					    .function = function,
					    .module = table->module,
					    .file = file,
					    .line = MAX(line, 0),
					    .inlined = more = inlined != NULL,
					    .runtime = go_is_library(function) ||
						       starts_with(file, "<autogenerated>") ||
						       (!inlined && site.id == table->wrapper_id),
					    .language = LANGUAGE_GO};
	}
	return count;
}

// At the right base, every tree of inlined calls begins with a name and a place in its function.
static bool is_function_data(struct pclntab *table, uint64_t base)
{
	enum { TREES_CHECKED = 24 };
	const struct pclntab_format *format = table->format;
	unsigned checked = 0, named = 0;
	for (uint64_t i = 0; i < MIN(table->function_count, FUNCTIONS_SEARCHED); i++) {
		struct go_site site = function_at(table, i);
		uint32_t offset = data_offset(table, &site, DATA_INLINED_CALLS);
		if (offset == UINT32_MAX)
			continue;
		uint64_t name = table->names + u32_at(table, base + offset + format->call_name);
		named += name != table->names; // as it would not be in memory that is all zeros
		if (name >= table->units ||
		    (name != table->names && pclntab_number(table, name - 1, 1)) ||
		    u32_at(table, base + offset + format->call_parent) >= site.end - site.entry)
			return false;
		if (++checked == TREES_CHECKED)
			return named > checked / 2;
	}
	return false;
}

static bool adopt(struct pclntab *table, const uint64_t *words)
{
	uint64_t header = words[MODULE_HEADER];
	table->format = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (u32_at(table, header) == formats[i].magic)
			table->format = &formats[i];
	table->function_count = pclntab_number(table, header + HEADER_COUNT, 8);
	if (!table->format || pclntab_number(table, header + HEADER_POINTER_SIZE, 1) != 8 ||
	    header + pclntab_number(table, header + HEADER_NAMES, 8) != words[MODULE_NAMES] ||
	    table->function_count + 1 != words[MODULE_INDEX + 1] ||
	    table->function_count > MAX_FUNCTIONS || words[MODULE_MIN_PC] < table->start ||
	    words[MODULE_MAX_PC] > table->end)
		return false;
	table->quantum = (unsigned)pclntab_number(table, header + HEADER_QUANTUM, 1);
	table->names = words[MODULE_NAMES];
	table->units = words[MODULE_UNITS];
	table->files = words[MODULE_FILES];
	table->values = words[MODULE_VALUES];
	table->records = words[MODULE_RECORDS];
	table->index = words[MODULE_INDEX];
	table->min_pc = words[MODULE_MIN_PC];
	table->max_pc = words[MODULE_MAX_PC];
	table->text = words[MODULE_TEXT];
	for (size_t i = MODULE_TEXT; i < MODULE_WORDS && !table->function_data; i++)
		if (words[i] >= table->start && words[i] < table->end &&
		    is_function_data(table, words[i]))
			table->function_data = words[i];
	struct go_site wrapper;
	bool found = pclntab_find(table, "runtime.gcenable.gowrap1", &wrapper) ||
		     pclntab_find(table, "runtime.gcenable.func1", &wrapper);
	table->wrapper_id = found && wrapper.id ? wrapper.id : -1;
	return table->function_data; // without it, a lock call that was inlined would be missed
}

// It begins with the address of the table's header, and a slice of the names that follow that.
static bool search_mapping(struct pclntab *table, const struct mapping *mapping, long *bytes_left)
{
	enum { CHUNK = 8192, LONGEST_HEADER = 256 };
	AUTO_FREE uint64_t *words = allocate(CHUNK + MODULE_WORDS, 8);
	for (uint64_t at = mapping->start; at<mapping->end && * bytes_left> 0; at += 8 * CHUNK) {
		size_t count = target_read_some(table->code->target, at, words,
						8 * (CHUNK + MODULE_WORDS)) /
			       8;
		*bytes_left -= 8 * CHUNK;
		for (size_t i = 0; i + MODULE_WORDS <= count; i++)
			if (words[i] >= table->start && words[i] < table->end &&
			    words[i + MODULE_NAMES] - words[i] - 1 < LONGEST_HEADER &&
			    words[i + MODULE_NAMES + 1] == words[i + MODULE_NAMES + 2] &&
			    adopt(table, words + i))
				return true;
	}
	return false;
}

bool pclntab_open(struct pclntab *table, struct code *code, const struct module *module)
{
	*table = (struct pclntab){.code = code,
				  .module = module->name,
				  .start = module->start,
				  .end = module->end,
				  .bias = module->bias};
	long bytes_left = MAX_SEARCHED_BYTES;
	vec_each (mapping, &code->target->mappings)
		if (mapping->writable && mapping->start >= module->start &&
		    mapping->start < module->end && search_mapping(table, mapping, &bytes_left))
			return true;
	return false;
}

void pclntab_close(struct pclntab *table)
{
	cache_clear(&table->pages);
	cache_clear(&table->sites);
}
