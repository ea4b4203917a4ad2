#include "target/elf_class.h"

#include <string.h>

bool elf_widen_header(Elf64_Ehdr *header)
{
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_DATA] != ELFDATA2LSB)
		return false;
	if (header->e_ident[EI_CLASS] != ELFCLASS32)
		return elf_is_64_bit(header);
	Elf32_Ehdr narrow;
	memcpy(&narrow, header, sizeof(narrow));
	header->e_entry = narrow.e_entry;
	header->e_phoff = narrow.e_phoff;
	header->e_shoff = narrow.e_shoff;
	// From e_flags on, the two forms are alike.
	memcpy((char *)header + offsetof(Elf64_Ehdr, e_flags),
	       (char *)&narrow + offsetof(Elf32_Ehdr, e_flags),
	       sizeof(narrow) - offsetof(Elf32_Ehdr, e_flags));
	return true;
}

void elf_widen_segments(const Elf64_Ehdr *header, Elf64_Phdr *segments, size_t count)
{
	for (size_t i = count; !elf_is_64_bit(header) && i-- > 0;) {
		Elf32_Phdr narrow;
		memcpy(&narrow, (char *)segments + i * sizeof(narrow), sizeof(narrow));
		segments[i] = (Elf64_Phdr){.p_type = narrow.p_type,
					   .p_flags = narrow.p_flags,
					   .p_offset = narrow.p_offset,
					   .p_vaddr = narrow.p_vaddr,
					   .p_filesz = narrow.p_filesz,
					   .p_memsz = narrow.p_memsz,
					   .p_align = narrow.p_align};
	}
}

uint64_t elf_word(const void *words, size_t size, size_t index)
{
	uint64_t word = 0;
	memcpy(&word, (const char *)words + index * size, size);
	return word;
}

uint64_t elf_auxiliary_value(const void *vector, size_t bytes, size_t size, uint64_t type)
{
	for (size_t i = 0; i + 1 < bytes / size && elf_word(vector, size, i); i += 2)
		if (elf_word(vector, size, i) == type)
			return elf_word(vector, size, i + 1);
	return 0;
}
