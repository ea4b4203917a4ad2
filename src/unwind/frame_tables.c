#include "unwind/frame_tables.h"

#include <string.h>
#include <sys/param.h>

#include "code/functions.h"
#include "symbols/module_names.h"

enum { MAX_TABLE_BYTES = 128 << 20, HEADROOM = 128 };

struct copied_table {
	uint64_t module_start;
	struct elf_file *file;
	Dwarf_CFI *entries;
};

void frame_tables_clear(struct frame_tables *tables)
{
	vec_each (copy, &tables->copies) {
		dwarf_cfi_end(copy->entries);
		elf_file_release(copy->file);
	}
	vec_free(&tables->copies);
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

static struct elf_file *copy_from_memory(struct code *code, const struct module *module)
{
	struct unwind_table table;
	int32_t distance;
	if (!code_unwind_table(code, module, &table) ||
	    !code_read_constant(code, table.base + 4, &distance, sizeof(distance)))
		return NULL;
	// Nothing gives the size of the entries, so take all that follows in their mapping.
	uint64_t entries = table.base + 4 + (uint64_t)distance, start = MIN(entries, table.base);
	const struct mapping *last = target_mapping(code->target, MAX(entries, table.base));
	struct image image;
	if (!last || !image_allocate(HEADROOM + MIN(last->end - start, MAX_TABLE_BYTES), &image))
		return NULL;
	size_t size = target_read_some(code->target, start, image.bytes + HEADROOM,
				       image.size - HEADROOM);
	uint64_t table_end = table.entries + 8 * (uint64_t)table.count;
	if (MAX(table_end, entries) - start <= size) // or else it is no ELF file, and is refused
		write_headers(image.bytes, code->arch, table.base,
			      (uint32_t)(HEADROOM + table.base - start),
			      (uint32_t)(table_end - table.base));
	return elf_file_from_image(image);
}

static Dwarf_CFI *copied_entries(struct frame_tables *tables, struct code *code,
				 const struct module *module)
{
	vec_each (copy, &tables->copies)
		if (copy->module_start == module->start)
			return copy->entries;
	struct elf_file *file = copy_from_memory(code, module);
	vec_push(&tables->copies, (struct copied_table){module->start, file,
							file ? dwarf_getcfi_elf(file->elf) : NULL});
	return vec_last(&tables->copies)->entries;
}

Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct code *code, uint64_t address)
{
	const struct module_names *names = symbols_names_at(code->symbols, address);
	if (!names)
		return NULL;
	Dwarf_Frame *entry;
	if (tables && !(names->files.found.loaded && names->module.build_id) &&
	    dwarf_cfi_addrframe(copied_entries(tables, code, &names->module), address, &entry) == 0)
		return entry;
	return binary_unwind_entry(names->binary, address - names->module.bias);
}
