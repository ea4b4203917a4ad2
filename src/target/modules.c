#include "target/modules.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "arch/arch.h"
#include "base/intern.h"
#include "base/text.h"
#include "target/elf_class.h"

enum { MAX_SEGMENTS = 64, MAX_TAGS = 1024, MAX_NOTE_BYTES = 1024, MAX_BUILD_ID = 64 };

static const char *read_build_id(struct target *target, uint64_t address, const Elf64_Phdr *segment)
{
	uint8_t notes[MAX_NOTE_BYTES];
	size_t size = segment->p_filesz < sizeof(notes) ? segment->p_filesz : sizeof(notes);
	size = target_read_some(target, address, notes, size);
	size_t round = segment->p_align == 8 ? 7 : 3;
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		Elf64_Nhdr note;
		memcpy(&note, notes + at, sizeof(note));
		size_t name = at + sizeof(note), id = (name + note.n_namesz + round) & ~round;
		if (id + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && note.n_descsz &&
		    note.n_descsz <= MAX_BUILD_ID && memcmp(notes + name, "GNU", 4) == 0) {
			char hex[2 * MAX_BUILD_ID + 1];
			for (size_t i = 0; i < note.n_descsz; i++)
				snprintf(hex + 2 * i, 3, "%02x", notes[id + i]);
			return intern(hex);
		}
		at = (id + note.n_descsz + round) & ~round;
	}
	return NULL;
}

// A file that is merely mapped for reading has no executable mapping where its code belongs.
static bool code_is_loaded(const struct target *target, const struct module *module,
			   const Elf64_Phdr *segment)
{
	const struct mapping *code = target_mapping(target, module->bias + segment->p_vaddr);
	if (!code || !code->executable)
		return false;
	// Some servers move their code to anonymous huge pages.
	return !code->inode ||
	       code->offset + (module->bias + segment->p_vaddr - code->start) == segment->p_offset;
}

static bool read_module(struct target *target, const struct mapping *first, struct module *ret)
{
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	if (!target_read(target, first->start, &header, sizeof(header)) ||
	    !elf_widen_header(&header) || header.e_phentsize != elf_segment_size(&header) ||
	    header.e_phnum > MAX_SEGMENTS ||
	    !target_read(target, first->start + header.e_phoff, segments,
			 header.e_phnum * elf_segment_size(&header)))
		return false;
	elf_widen_segments(&header, segments, header.e_phnum);

	*ret = (struct module){.start = first->start, .first = *first};
	bool has_code = false;
	for (const Elf64_Phdr *load = segments; load < segments + header.e_phnum; load++) {
		if (load->p_type != PT_LOAD)
			continue;
		if (!ret->end) // the mapping starts where the file does, at any page size
			ret->bias = first->start - (load->p_vaddr - load->p_offset);
		ret->end = ret->bias + load->p_vaddr + load->p_memsz;
		has_code |= load->p_flags & PF_X && code_is_loaded(target, ret, load);
	}
	if (!has_code || ret->end <= ret->start)
		return false;
	for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
		uint64_t address = ret->bias + segment->p_vaddr;
		if (segment->p_type == PT_GNU_EH_FRAME)
			ret->eh_frame_hdr = address;
		else if (segment->p_type == PT_DYNAMIC)
			ret->dynamic = address;
		else if (segment->p_type == PT_NOTE && !ret->build_id)
			ret->build_id = read_build_id(target, address, segment);
	}
	ret->first.path = ret->path = intern(first->path);
	ret->name = intern(path_base(first->path));
	ret->main = target->entry >= ret->start && target->entry < ret->end;
	return true;
}

// Reading a data file's first page could block on a dead file server, so look for code first.
static bool file_has_code(const struct target *target, const struct mapping *first)
{
	const struct mapping *end = target->mappings.at + target->mappings.count;
	for (const struct mapping *next = first; next < end && next < first + 8; next++)
		if (next->executable && (next->inode == first->inode || !next->inode))
			return true;
	return false;
}

void modules_find(struct target *target)
{
	target->modules.count = 0;
	vec_each (mapping, &target->mappings) {
		bool is_file = mapping->inode && !mapping->shared && mapping->offset == 0;
		const struct module *around = target_module(target, mapping->start);
		if ((around && around->first.inode == mapping->inode) || !mapping->readable ||
		    !(is_file ? file_has_code(target, mapping) : !strcmp(mapping->path, "[vdso]")))
			continue;
		struct module module;
		if (read_module(target, mapping, &module))
			vec_push(&target->modules, module);
	}
}

uint64_t module_tag(struct target *target, const struct module *module, uint64_t tag)
{
	uint64_t tags[2 * MAX_TAGS];
	size_t word = target->arch->pointer_size;
	size_t size = module->dynamic
			      ? target_read_some(target, module->dynamic, tags, word * 2 * MAX_TAGS)
			      : 0;
	return elf_auxiliary_value(tags, size, word, tag);
}

// glibc relocates these in place, and musl does not.
uint64_t module_tag_address(struct target *target, const struct module *module, uint64_t tag)
{
	uint64_t value = module_tag(target, module, tag);
	return value && value < module->start ? value + module->bias : value;
}
