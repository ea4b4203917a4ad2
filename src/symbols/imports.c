#include "symbols/imports.h"

#include <string.h>

#include "base/intern.h"

void imports_init(struct imports *imports, const struct elf_file *file)
{
	static const char *const names[] = {".plt", ".plt.sec", ".plt.got"};
	*imports = (struct imports){.file = file};
	for (size_t i = 0; file && i < ARRAY_SIZE(names); i++)
		if (!elf_file_section(file, names[i], &imports->stub_sections[i]))
			imports->stub_sections[i].sh_size = 0;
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
	if (!elf_file_section(file, ".got", &got[0]))
		got[0] = (GElf_Shdr){0};
	if (!elf_file_section(file, ".got.plt", &got[1]))
		got[1] = (GElf_Shdr){0};
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
			add_relocations(imports, section, &header, got);
	ranges_sort(&imports->slots);
	ranges_sort(&imports->copies);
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

struct stub {
	uint64_t start, size; // within its section
	uint64_t slot;
};

// Stubs have one size: [endbr64] [bnd] jmp *slot(%rip), and padding or the lazy path.
static bool decode_x86_64(struct bytes code, const GElf_Shdr *section, uint64_t offset,
			  struct stub *ret)
{
	ret->size = section->sh_entsize == 8 ? 8 : 16;
	ret->start = offset - offset % ret->size;
	if (ret->start + ret->size > code.size)
		return false;
	const char *jump = memmem(code.at + ret->start, ret->size - 4, "\xff\x25", 2);
	if (!jump)
		return false;
	int32_t distance;
	memcpy(&distance, jump + 2, sizeof(distance));
	ret->slot = section->sh_addr + (uint64_t)(jump + 6 - code.at + distance);
	return true;
}

static uint32_t instruction_at(struct bytes code, uint64_t offset)
{
	uint32_t word = 0;
	if (offset < code.size && code.size - offset >= sizeof(word))
		memcpy(&word, code.at + offset, sizeof(word));
	return word;
}

// [bti c]; adrp x16, page; ldr x17, [x16, #low]; add; [autia1716]; br x17.
static bool decode_aarch64(struct bytes code, const GElf_Shdr *section, uint64_t offset,
			   struct stub *ret)
{
	const uint32_t bti_c = 0xd503245f, br_x17 = 0xd61f0220;
	uint64_t at = offset - offset % 4;
	if (instruction_at(code, at) == bti_c)
		at += 4;
	for (int back = 0; (instruction_at(code, at) & 0x9f00001f) != 0x90000010; back++, at -= 4)
		if (back == 4)
			return false;
	uint32_t adrp = instruction_at(code, at), ldr = instruction_at(code, at + 4);
	if ((ldr & 0xffc003ff) != 0xf9400211)
		return false;
	int64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	pages -= (pages & 1 << 20) * 2;
	ret->slot = ((section->sh_addr + at) & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) +
		    (ldr >> 10 & 0xfff) * 8;
	ret->start = instruction_at(code, at - 4) == bti_c ? at - 4 : at;
	ret->size = at + (instruction_at(code, at + 12) == br_x17 ? 16 : 20) - ret->start;
	return offset < ret->start + ret->size;
}

static bool decode_stub(const struct elf_file *file, const GElf_Shdr *section, uint64_t offset,
			struct stub *ret)
{
	struct bytes code = elf_file_contents(file, section);
	if (file->header.e_machine == EM_X86_64)
		return decode_x86_64(code, section, offset, ret);
	return file->header.e_machine == EM_AARCH64 && decode_aarch64(code, section, offset, ret);
}

bool imports_stub(struct imports *imports, uint64_t address, struct elf_symbol *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(imports->stub_sections); i++) {
		const GElf_Shdr *section = &imports->stub_sections[i];
		struct stub stub;
		if (!section_holds(section, address) ||
		    !decode_stub(imports->file, section, address - section->sh_addr, &stub))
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
