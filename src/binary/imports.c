#include "binary/imports.h"

#include "arch/plt.h"
#include "base/intern.h"

void imports_init(struct imports *imports, const struct elf_file *file)
{
	static const char *const names[] = {".plt", ".plt.sec", ".plt.got"};
	*imports = (struct imports){.file = file};
	for (size_t i = 0; file && i < ARRAY_SIZE(names); i++)
		elf_file_section(file, names[i], &imports->stub_sections[i]);
}

void imports_deinit(struct imports *imports)
{
	ranges_deinit(&imports->slots);
	ranges_deinit(&imports->copies);
}

static bool section_holds(const GElf_Shdr *section, uint64_t address)
{
	return address - section->sh_addr < section->sh_size;
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *ret)
{
	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, ret);
	GElf_Rel plain;
	if (!gelf_getrel(data, index, &plain))
		return false;
	*ret = (GElf_Rela){plain.r_offset, plain.r_info, 0};
	return true;
}

// Relocations are told apart by where they apply, which spares us each CPU's type numbers.
static void add_relocations(struct imports *imports, Elf_Scn *section, const GElf_Shdr *header,
			    const GElf_Shdr got[2])
{
	Elf *elf = imports->file->elf;
	Elf_Scn *table = elf_getscn(elf, header->sh_link);
	GElf_Shdr table_header;
	if (!gelf_getshdr(table, &table_header) || table_header.sh_type != SHT_DYNSYM)
		return;
	Elf_Data *data = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
	GElf_Rela relocation;
	for (int i = 0; data && symbols && read_relocation(data, i, &relocation); i++) {
		GElf_Sym symbol;
		int index = (int)GELF_R_SYM(relocation.r_info);
		if (index <= 0 || !gelf_getsym(symbols, index, &symbol) ||
		    GELF_ST_TYPE(symbol.st_info) == STT_TLS)
			continue;
		uint64_t place = relocation.r_offset;
		const char *name = elf_strptr(elf, table_header.sh_link, symbol.st_name);
		if (name && (section_holds(&got[0], place) || section_holds(&got[1], place)))
			ranges_add(&imports->slots, place, 1, (uintptr_t)name);
		else if (name && symbol.st_value == place)
			ranges_add(&imports->copies, place, symbol.st_size, (uintptr_t)name);
	}
}

static void load(struct imports *imports)
{
	const struct elf_file *file = imports->file;
	if (imports->loaded || !file)
		return;
	imports->loaded = true;
	GElf_Shdr got[2], header;
	elf_file_section(file, ".got", &got[0]);
	elf_file_section(file, ".got.plt", &got[1]);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
			add_relocations(imports, section, &header, got);
	ranges_sort(&imports->slots);
	ranges_sort(&imports->copies);
}

bool imports_include(struct imports *imports, const char *name)
{
	load(imports);
	vec_each (slot, &imports->slots.all)
		if (strcmp((const char *)(uintptr_t)slot->value, name) == 0)
			return true;
	return false;
}

const char *imports_slot(struct imports *imports, uint64_t slot)
{
	load(imports);
	const struct range *range = ranges_find(&imports->slots, slot);
	return range ? intern((const char *)(uintptr_t)range->value) : NULL;
}

bool imports_is_copy(struct imports *imports, uint64_t address)
{
	load(imports);
	return ranges_find(&imports->copies, address);
}

bool imports_stub(struct imports *imports, uint64_t address, struct elf_symbol *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(imports->stub_sections); i++) {
		const GElf_Shdr *section = &imports->stub_sections[i];
		if (!section_holds(section, address))
			continue;
		struct bytes code = elf_file_contents(imports->file, section);
		struct plt plt = {imports->file->header.e_machine, section->sh_addr,
				  section->sh_entsize, code.at, code.size};
		struct plt_stub stub;
		if (!plt_stub_at(&plt, address - section->sh_addr, &stub))
			continue;
		const char *import = imports_slot(imports, stub.slot);
		if (!import)
			return false;
		AUTO_FREE char *name = format_string("%s@plt", import);
		*ret = (struct elf_symbol){intern(name), section->sh_addr + stub.start, stub.size};
		return true;
	}
	return false;
}
