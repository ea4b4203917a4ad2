// The ELF structures that a process has in its memory, in either class.
#pragma once

#include <gelf.h>

#include "target/target.h"

enum { MAX_SEGMENTS = 64 };

// The headers at the start of a loaded program or library.
struct elf_head {
	GElf_Phdr loads[MAX_SEGMENTS];
	size_t count;
	uint64_t base;			// the ELF address of the file's first byte
	uint64_t eh_frame_hdr, dynamic; // ELF addresses, or 0
	const char *build_id;		// interned hex, or NULL
};

// Both are false unless there is a little-endian ELF header, with a segment to load.
bool elf_head_read(struct target *target, uint64_t start, struct elf_head *ret);
bool elf_head_of(Elf *elf, struct elf_head *ret); // leaves out the build-id

// Takes what gelf_getnote() gave.
bool elf_note_is_from(const Elf_Data *notes, const GElf_Nhdr *note, size_t name, const char *owner);

// Word number index of an array whose words have size bytes.
uint64_t elf_word(const void *words, size_t size, size_t index);
// The value for a type in an auxiliary vector or a dynamic section of such words, or 0.
uint64_t elf_auxiliary_value(const void *vector, size_t bytes, size_t size, uint64_t type);
