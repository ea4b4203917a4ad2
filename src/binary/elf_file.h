// The one loader of ELF files: programs, libraries, debug files and cores. It holds no descriptor.
//
// Opening a file that is open already gives the same object. Sameness is what the kernel says of
// the descriptor, never a path or a build-id, which one process could fake to misname another's
// code. Nothing in this folder is thread-safe.
#pragma once

#include <gelf.h>

#include "base/hash.h"
#include "binary/image.h"

struct bytes {
	const char *at; // NULL when missing
	size_t size;
};

struct elf_file {
	struct image image;
	Elf *elf;
	GElf_Ehdr header;
	const char *build_id; // interned hex, or NULL

	UT_hash_handle hh;
	uint64_t identity[5]; // all zero unless it came from a descriptor
	unsigned users;
	uint32_t checksum; // 0 until asked for
};

// These take over the descriptor or the image, and return NULL with errno set on failure.
struct elf_file *elf_file_open(int fd); // accepts -1, leaving errno alone
struct elf_file *elf_file_from_image(struct image image);
void elf_file_release(struct elf_file *file); // accepts NULL

bool elf_file_has_checksum(struct elf_file *file, uint32_t checksum); // as in .gnu_debuglink

// The xz-compressed symbol table that Fedora and its relatives leave in stripped files, or NULL.
struct elf_file *elf_file_mini_debug(const struct elf_file *file);

// Finds a section that has contents. Otherwise, *ret is an empty one.
bool elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *ret);
struct bytes elf_file_contents(const struct elf_file *file, const GElf_Shdr *section);
struct bytes elf_file_named_contents(const struct elf_file *file, const char *name);

bool elf_file_has_symtab(const struct elf_file *file);
bool elf_file_has_dwarf(const struct elf_file *file);

const char *build_id_text(struct bytes id); // interned hex; NULL for an implausible size
