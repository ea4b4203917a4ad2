#include "locks/fingerprint.h"

#include <string.h>
#include <sys/param.h>

#include "arch/libc.h"
#include "infer/calls.h"

enum { CHUNK = 1 << 16, MAX_SEARCHED_BYTES = 256 << 20 };

static bool is_segment(const struct module *module, const struct mapping *mapping,
		       enum segment segment)
{
	if (mapping->start < module->start || mapping->start >= module->end)
		return false;
	if (segment == SEGMENT_CODE)
		return mapping->executable;
	if (segment == SEGMENT_DATA)
		return mapping->writable && *mapping->path == '/';
	// Some linkers put constants in one segment with the code, which is then the first.
	return !mapping->writable && (!mapping->executable || module->first.executable);
}

// From the end, since libraries are linked last.
bool module_contains(struct target *target, const struct module *module, enum segment segment,
		     const void *bytes, size_t size)
{
	AUTO_FREE uint8_t *chunk = allocate(CHUNK + size, 1);
	int chunks_left = MAX_SEARCHED_BYTES / CHUNK;
	vec_each (mapping, &target->mappings) {
		if (!is_segment(module, mapping, segment))
			continue;
		for (uint64_t at = mapping->end; at > mapping->start && chunks_left-- > 0;) {
			at -= MIN(at - mapping->start, CHUNK);
			size_t wanted = MIN(mapping->end - at, CHUNK + size);
			if (memmem(chunk, target_read_some(target, at, chunk, wanted), bytes, size))
				return true;
		}
	}
	return false;
}

static uint64_t is_built_on_musl(struct code *code, uint64_t entry)
{
	struct target *target = code->target;
	const struct libc_layout *layout = libc_layout_of(target->arch->elf_machine);
	const struct module *libc = target_module_named(target, "ld-musl-* libc.musl-* libc.so")
					    ?: target_module(target, entry);
	return libc && !target_module_named(target, "libc.so.6 libc-2.*") &&
	       module_contains(target, libc, SEGMENT_CODE, layout->musl_code,
			       layout->musl_code_size);
}

bool process_uses_musl(struct process_state *process)
{
	return code_answer(&process->code, is_built_on_musl, process->target->entry);
}
