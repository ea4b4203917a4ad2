// Lets the code that reads raw ELF headers see 32-bit ones in their 64-bit form.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

// Converts in place, but for e_ident and the sizes of entries. False unless it is the header of
// a little-endian ELF file.
bool elf_widen_header(Elf64_Ehdr *header);

static inline bool elf_is_64_bit(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS64;
}

// The size in the file of one segment's header.
static inline size_t elf_segment_size(const Elf64_Ehdr *header)
{
	return elf_is_64_bit(header) ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

// Converts count headers, as they were read from the file into segments, in place.
void elf_widen_segments(const Elf64_Ehdr *header, Elf64_Phdr *segments, size_t count);

// Word number index of an array whose words have size bytes.
uint64_t elf_word(const void *words, size_t size, size_t index);
// The value for a type in an auxiliary vector or a dynamic section of such words, or 0.
uint64_t elf_auxiliary_value(const void *vector, size_t bytes, size_t size, uint64_t type);
