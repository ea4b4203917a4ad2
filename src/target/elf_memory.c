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

bool elf_head_of(Elf *elf, struct elf_head *ret)
{
	GElf_Phdr segment;
	*ret = (struct elf_head){0};
	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			ret->loads[ret->count++] = segment;
		else if (segment.p_type == PT_GNU_EH_FRAME)
			ret->eh_frame_hdr = segment.p_vaddr;
		else if (segment.p_type == PT_DYNAMIC)
			ret->dynamic = segment.p_vaddr;
	ret->base = ret->loads->p_vaddr - ret->loads->p_offset;
	return ret->count;
}

static bool gather_segments(struct target *target, uint64_t start, Elf *elf, struct gathered *parts)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_phnum > MAX_SEGMENTS ||
	    !target_read(target, start + header.e_phoff, parts->segments,
			 gelf_fsize(elf, ELF_T_PHDR, header.e_phnum, EV_CURRENT)))
		return false;
	header.e_phoff = offsetof(struct gathered, segments);
	return gelf_update_ehdr(elf, &header);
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

bool elf_head_read(struct target *target, uint64_t start, struct elf_head *ret)
{
	struct gathered parts = {0};
	*ret = (struct elf_head){0};
	if (!target_read(target, start, &parts.header, sizeof(parts.header)))
		return false;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory((char *)&parts, sizeof(parts));
	bool found = gather_segments(target, start, elf, &parts) && elf_head_of(elf, ret);
	GElf_Phdr segment;
	for (int i = 0; found && !ret->build_id && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_NOTE)
			continue;
		size_t size =
			target_read_some(target, start + segment.p_vaddr - ret->base, parts.notes,
					 MIN(segment.p_filesz, sizeof(parts.notes)));
		ret->build_id = find_build_id(
			elf_getdata_rawchunk(elf, offsetof(struct gathered, notes), size,
					     segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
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
