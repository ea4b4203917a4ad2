#include "target/elf_memory.h"

#include <string.h>
#include <sys/param.h>

#include "binary/elf_file.h"

enum { MAX_NOTE_BYTES = 1024 };

// The parts may lie far apart, so libelf is shown them side by side.
struct gathered {
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	char notes[MAX_NOTE_BYTES];
};

static bool read_segments(elf_head_reader *read, void *source, Elf *elf, struct gathered *parts,
			  struct elf_head *ret)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_phnum > MAX_SEGMENTS)
		return false;
	size_t size = gelf_fsize(elf, ELF_T_PHDR, header.e_phnum, EV_CURRENT);
	if (read(source, header.e_phoff, parts->segments, size) != size)
		return false;
	header.e_phoff = offsetof(struct gathered, segments);
	gelf_update_ehdr(elf, &header);
	bool loads = false;
	for (GElf_Phdr *segment = ret->segments;
	     ret->count < header.e_phnum && gelf_getphdr(elf, (int)ret->count, segment);
	     ret->count++, segment++) {
		if (segment->p_type == PT_LOAD && !loads)
			ret->base = segment->p_vaddr - segment->p_offset;
		loads |= segment->p_type == PT_LOAD;
	}
	return loads;
}

static const char *find_build_id(Elf_Data *notes)
{
	GElf_Nhdr note;
	for (size_t at = 0, owner, id; (at = gelf_getnote(notes, at, &note, &owner, &id));)
		if (note.n_type == NT_GNU_BUILD_ID && elf_note_is_from(notes, &note, owner, "GNU"))
			return build_id_text(
				(struct bytes){(char *)notes->d_buf + id, note.n_descsz});
	return NULL;
}

bool elf_head_read(elf_head_reader *read, void *source, struct elf_head *ret)
{
	struct gathered parts = {0};
	*ret = (struct elf_head){0};
	if (read(source, 0, &parts.header, sizeof(parts.header)) != sizeof(parts.header))
		return false;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory((char *)&parts, sizeof(parts));
	bool found = read_segments(read, source, elf, &parts, ret);
	for (const GElf_Phdr *segment = ret->segments; segment < ret->segments + ret->count;
	     segment++) {
		if (segment->p_type != PT_NOTE || ret->build_id)
			continue;
		size_t size = read(source, segment->p_vaddr - ret->base, parts.notes,
				   MIN(segment->p_filesz, sizeof(parts.notes)));
		ret->build_id = find_build_id(
			elf_getdata_rawchunk(elf, offsetof(struct gathered, notes), size,
					     segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
	}
	elf_end(elf);
	return found;
}

bool elf_note_is_from(const Elf_Data *notes, const GElf_Nhdr *note, size_t name, const char *owner)
{
	return note->n_namesz == strlen(owner) + 1 &&
	       memcmp((const char *)notes->d_buf + name, owner, note->n_namesz) == 0;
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
