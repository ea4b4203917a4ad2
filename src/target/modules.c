#include "target/modules.h"

#include <string.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "target/elf_memory.h"

enum { MAX_TAGS = 1024 };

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
	struct elf_head head;
	if (!elf_head_read(target, first->start, &head))
		return false;
	// The mapping starts where the file does, at any page size.
	*ret = (struct module){.start = first->start,
			       .bias = first->start - head.base,
			       .build_id = head.build_id,
			       .first = *first};
	ret->eh_frame_hdr = head.eh_frame_hdr ? ret->bias + head.eh_frame_hdr : 0;
	ret->dynamic = head.dynamic ? ret->bias + head.dynamic : 0;
	bool has_code = false;
	for (const GElf_Phdr *load = head.loads; load < head.loads + head.count; load++) {
		ret->end = ret->bias + load->p_vaddr + load->p_memsz;
		has_code |= load->p_flags & PF_X && code_is_loaded(target, ret, load);
	}
	if (!has_code || ret->end <= ret->start)
		return false;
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

static void find_modules(struct target *target)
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

static uint64_t fingerprint_code(const struct target *target)
{
	uint64_t hash = 1;
	vec_each (mapping, &target->mappings)
		if (mapping->executable && mapping->inode)
			hash = hash_mix(hash_mix(hash, mapping->start), mapping->inode);
	return hash;
}

struct error *target_refresh(struct target *target)
{
	struct error *error = target->ops->read_mappings(target);
	if (error)
		return error;
	uint64_t fingerprint = fingerprint_code(target);
	if (fingerprint != target->code_fingerprint) {
		target->code_fingerprint = fingerprint;
		target->generation++;
		find_modules(target);
	}
	return NULL;
}

uint64_t module_tag(struct target *target, const struct module *module, uint64_t tag)
{
	if (!module->dynamic)
		return 0;
	uint64_t tags[2 * MAX_TAGS];
	size_t word = target->arch->pointer_size;
	size_t size = target_read_some(target, module->dynamic, tags, word * 2 * MAX_TAGS);
	return elf_auxiliary_value(tags, size, word, tag);
}

// glibc relocates these in place, and musl does not.
uint64_t module_tag_address(struct target *target, const struct module *module, uint64_t tag)
{
	uint64_t value = module_tag(target, module, tag);
	return value && value < module->start ? value + module->bias : value;
}
