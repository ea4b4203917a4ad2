#include "unwind/frame_tables.h"

#include <string.h>
#include <sys/param.h>

#include "code/functions.h"

enum { MAX_TABLE_BYTES = 128 << 20, HEADROOM = 128 };

struct source {
	bool tried;
	Dwarf_CFI *entries;
};

struct module_tables {
	uint64_t start;
	struct source memory, eh_frame, debug_frame;
	char *image;
	Elf *made_up, *file;
	Dwarf *dwarf;
};

void frame_tables_clear(struct frame_tables *tables)
{
	vec_each (entry, &tables->modules) {
		struct module_tables *module = *entry;
		dwarf_cfi_end(module->memory.entries);
		dwarf_cfi_end(module->eh_frame.entries);
		dwarf_end(module->dwarf);
		elf_end(module->made_up);
		elf_end(module->file);
		free(module->image);
		free(module);
	}
	vec_free(&tables->modules);
}

// libdw reads only ELF files, so the copy gets a header and one segment: the search table.
static void write_headers(char *image, const struct arch *arch, uint64_t address, uint32_t offset,
			  uint32_t size)
{
	bool wide = arch->pointer_size == 8;
#define HEADERS(bits, place)                                                            \
	struct {                                                                        \
		Elf##bits##_Ehdr file;                                                  \
		Elf##bits##_Phdr segment;                                               \
	} headers =                                                                     \
	{ {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, ELFDATA2LSB, \
		       EV_CURRENT},                                                     \
	   .e_type = ET_EXEC,                                                           \
	   .e_machine = arch->elf_machine,                                              \
	   .e_version = EV_CURRENT,                                                     \
	   .e_phoff = sizeof(headers.file),                                             \
	   .e_phentsize = sizeof(headers.segment),                                      \
	   .e_phnum = 1},                                                               \
	  {.p_type = PT_GNU_EH_FRAME, .p_offset = offset, .p_vaddr = (place), .p_filesz = size} }
	if (wide) {
		HEADERS(64, address);
		memcpy(image, &headers, sizeof(headers));
	} else {
		HEADERS(32, (uint32_t)address);
		memcpy(image, &headers, sizeof(headers));
	}
#undef HEADERS
}

static Dwarf_CFI *copy_from_memory(struct module_tables *tables, struct code *code,
				   const struct module *module)
{
	struct unwind_table table;
	int32_t distance;
	if (!code_unwind_table(code, module, &table) ||
	    !code_read_constant(code, table.base + 4, &distance, sizeof(distance)))
		return NULL;
	// Nothing gives the size of the entries, so take all that follows in their mapping.
	uint64_t entries = table.base + 4 + (uint64_t)distance, start = MIN(entries, table.base);
	const struct mapping *last = target_mapping(code->target, MAX(entries, table.base));
	if (!last)
		return NULL;
	size_t size = MIN(last->end - start, MAX_TABLE_BYTES);
	tables->image = allocate(HEADROOM + size, 1);
	size = target_read_some(code->target, start, tables->image + HEADROOM, size);
	uint64_t table_end = table.entries + 8 * (uint64_t)table.count;
	if (MAX(table_end, entries) - start > size)
		return NULL;
	write_headers(tables->image, code->arch, table.base,
		      (uint32_t)(HEADROOM + table.base - start),
		      (uint32_t)(table_end - table.base));
	tables->made_up = elf_memory(tables->image, HEADROOM + size);
	return dwarf_getcfi_elf(tables->made_up);
}

static Dwarf_CFI *read_eh_frame(struct module_tables *tables, struct code *code,
				const struct module *module)
{
	AUTO_CLOSE int fd = target_open_module(code->target, module);
	if (fd < 0)
		return NULL;
	tables->file = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	elf_cntl(tables->file, ELF_C_FDDONE);
	return dwarf_getcfi_elf(tables->file);
}

// Opening a file's DWARF unpacks all of it, so look first.
static bool has_debug_frame(Elf *file)
{
	size_t names;
	GElf_Shdr header;
	if (elf_getshdrstrndx(file, &names) != 0)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(file, names, header.sh_name)
					   : NULL;
		if (name && (!strcmp(name, ".debug_frame") || !strcmp(name, ".zdebug_frame")))
			return true;
	}
	return false;
}

static Dwarf_CFI *read_debug_frame(struct module_tables *tables, struct code *code,
				   const struct module *module)
{
	(void)code, (void)module;
	if (tables->file && has_debug_frame(tables->file))
		tables->dwarf = dwarf_begin_elf(tables->file, DWARF_C_READ, NULL);
	return dwarf_getcfi(tables->dwarf);
}

static struct module_tables *tables_of(struct frame_tables *tables, const struct module *module)
{
	vec_each (known, &tables->modules)
		if ((*known)->start == module->start)
			return *known;
	elf_version(EV_CURRENT);
	struct module_tables *added = allocate(1, sizeof(*added));
	added->start = module->start;
	vec_push(&tables->modules, added);
	return added;
}

Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct code *code, uint64_t address,
			       bool from_memory)
{
	const struct module *module = target_module(code->target, address);
	if (!module)
		return NULL;
	struct module_tables *own = tables_of(tables, module);
	const struct {
		struct source *source;
		Dwarf_CFI *(*load)(struct module_tables *, struct code *, const struct module *);
		uint64_t address;
	} places[] = {{&own->memory, copy_from_memory, address},
		      {&own->eh_frame, read_eh_frame, address - module->bias},
		      {&own->debug_frame, read_debug_frame, address - module->bias}};
	for (size_t i = !from_memory; i < ARRAY_SIZE(places); i++) {
		struct source *source = places[i].source;
		if (!source->tried)
			source->entries = places[i].load(own, code, module);
		source->tried = true;
		Dwarf_Frame *frame;
		if (source->entries &&
		    dwarf_cfi_addrframe(source->entries, places[i].address, &frame) == 0)
			return frame;
	}
	return NULL;
}
