#include "target/core_binaries.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "os/files.h"
#include "target/elf_class.h"

enum { MAX_BUILD_ID = 64, MAX_WARNINGS = 32 };

bool read_load_segments(int fd, uint64_t offset, uint64_t size, struct load_segments *ret)
{
	Elf64_Ehdr header;
	ret->count = 0;
	if (size < sizeof(header) ||
	    pread(fd, &header, sizeof(header), (off_t)offset) != sizeof(header) ||
	    !elf_widen_header(&header) || header.e_phnum > MAX_LOADS)
		return false;
	size_t bytes = header.e_phnum * elf_segment_size(&header);
	if (header.e_phoff > size || bytes > size - header.e_phoff ||
	    pread(fd, ret->at, bytes, (off_t)(offset + header.e_phoff)) != (ssize_t)bytes)
		return false;
	elf_widen_segments(&header, ret->at, header.e_phnum);
	for (size_t i = 0; i < header.e_phnum; i++)
		if (ret->at[i].p_type == PT_LOAD)
			ret->at[ret->count++] = ret->at[i];
	return ret->count > 0;
}

static void read_build_id(int fd, char hex[static 2 * MAX_BUILD_ID + 1])
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	const void *id = NULL;
	ssize_t length = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	*hex = '\0';
	for (ssize_t i = 0; i < length && i < MAX_BUILD_ID; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
	elf_end(elf);
}

// Why the file will not do, or NULL.
static char *find_fault(const struct core_target *core, const struct core_region *first,
			const struct module *module, int fd)
{
	struct load_segments found, loaded;
	if (fd < 0)
		return copy_string(errno == EINVAL ? "not a regular file" : strerror(errno));
	if (!read_load_segments(fd, 0, INT64_MAX, &found))
		return copy_string("not an ELF program or library");
	if (!module)
		return NULL;
	char id[2 * MAX_BUILD_ID + 1];
	read_build_id(fd, id);
	if (module->build_id && strcmp(id, module->build_id) != 0)
		return format_string("not used, because its build-id is %s", *id ? id : "missing");
	if (!read_load_segments(core->file.fd, first->offset, first->dumped, &loaded) ||
	    found.count != loaded.count ||
	    memcmp(found.at, loaded.at, found.count * sizeof(*found.at)) != 0)
		return copy_string("not used, because its segments are not those that were "
				   "loaded; a separate debug file goes in --debug-dir");
	return NULL;
}

static bool is_program(const struct core_target *core, const struct core_region *first)
{
	const struct target *target = &core->process.target;
	const struct mapping *entry = target_mapping(target, target->entry);
	return entry && entry->inode == first->mapping.inode;
}

static void warn(struct core_target *core, char *warning)
{
	if (core->warnings.count < MAX_WARNINGS)
		vec_push(&core->warnings, warning);
	else
		free(warning);
}

// Takes fd, and adds to the list of places tried if it will not do.
static void consider(struct core_target *core, struct core_region *first,
		     const struct module *module, int fd, const char *root, const char *path,
		     char **tried)
{
	AUTO_FREE char *fault = find_fault(core, first, module, fd);
	if (!fault) {
		first->fd = fd;
		return;
	}
	close_descriptor(&fd);
	char *longer = format_string("%s%s%s%s (%s)", *tried ?: "", *tried ? " and " : "", root,
				     path, fault);
	free(*tried);
	*tried = longer;
}

void core_open_binary(struct core_target *core, struct core_region *first,
		      const struct module *module)
{
	const char *path = first->mapping.path, *exe = core->paths.exe;
	bool program = is_program(core, first), checkable = module && module->build_id;
	AUTO_FREE char *tried = NULL;
	if (program && exe) {
		consider(core, first, module, open_regular(AT_FDCWD, exe), "", exe, &tried);
	} else if (*path == '/') {
		if (core->paths.sysroot)
			consider(core, first, module, open_regular_in_root(core->root_fd, path),
				 core->paths.sysroot, path, &tried);
		// Only a build-id can show that a file from some other place or time is the same.
		if (first->fd < 0 &&
		    (checkable || !(core->paths.sysroot || first->mapping.deleted)))
			consider(core, first, module, open_regular(AT_FDCWD, path), "", path,
				 &tried);
	}
	if (first->fd >= 0 || !(module || program))
		return;
	warn(core,
	     format_string("%s%s%s was not found, so stacks and locks in it may be missing; "
			   "tried %s; give %s",
			   path_base(path), checkable ? " with build-id " : "",
			   checkable ? module->build_id : "",
			   tried ?: "nothing, as it had been deleted",
			   program ? "that very program with --exe"
				   : "a copy of the process's root directory with --sysroot"));
}
