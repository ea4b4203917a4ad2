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
static struct elf_file *add_headers(struct image image, const struct arch *arch, GElf_Phdr segment)
{
	const char identity[] = {ELFMAG0,
				 ELFMAG1,
				 ELFMAG2,
				 ELFMAG3,
				 arch->pointer_size == 8 ? ELFCLASS64 : ELFCLASS32,
				 ELFDATA2LSB,
				 EV_CURRENT};
	memcpy(image.bytes, identity, sizeof(identity));
	struct elf_file *file = elf_file_from_image(image);
	if (file) {
		file->header.e_machine = arch->elf_machine;
		file->header.e_phoff = sizeof(Elf64_Ehdr);
		file->header.e_phnum = 1;
		gelf_update_ehdr(file->elf, &file->header);
		gelf_update_phdr(file->elf, 0, &segment);
	}
	return file;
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
	if (MAX(table_end, entries) - start <= size)
		return add_headers(image, code->arch,
				   (GElf_Phdr){.p_type = PT_GNU_EH_FRAME,
					       .p_offset = HEADROOM + table.base - start,
					       .p_vaddr = table.base,
					       .p_filesz = table_end - table.base});
	image_deinit(&image);
	return NULL;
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
