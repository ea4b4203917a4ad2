// One ELF file in memory. It holds no descriptor.
#pragma once

#include <gelf.h>

#include "symbols/image.h"

struct bytes {
	const char *at; // NULL when missing
	size_t size;
};

struct elf_file {
	struct image image;
	Elf *elf;
	GElf_Ehdr header;
	const char *build_id; // interned hex, or NULL
};

// These take over the descriptor or the image, and return NULL with errno set on failure.
struct elf_file *elf_file_open(int fd); // accepts -1, leaving errno alone
struct elf_file *elf_file_from_image(struct image image);
void elf_file_destroy(struct elf_file *file); // accepts NULL

// The xz-compressed symbol table that Fedora and its relatives leave in stripped files, or NULL.
struct elf_file *elf_file_mini_debug(const struct elf_file *file);

// Finds a section that has contents.
bool elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *ret);
struct bytes elf_file_contents(const struct elf_file *file, const GElf_Shdr *section);
struct bytes elf_file_named_contents(const struct elf_file *file, const char *name);

bool elf_file_has_symtab(const struct elf_file *file);
bool elf_file_has_dwarf(const struct elf_file *file);

const char *build_id_text(struct bytes id); // interned hex; NULL for an implausible size
