#include "target/core_binaries.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "binary/elf_file.h"
#include "os/files.h"

enum { MAX_WARNINGS = 32 };

struct file_part {
	int fd;
	uint64_t offset, size;
};

static size_t read_part(void *source, uint64_t offset, void *buffer, size_t size)
{
	const struct file_part *part = source;
	if (offset >= part->size)
		return 0;
	ssize_t got = pread(part->fd, buffer, MIN(size, part->size - offset),
			    (off_t)(part->offset + offset));
	return got < 0 ? 0 : (size_t)got;
}

bool read_load_segments(int fd, uint64_t offset, uint64_t size, struct load_segments *ret)
{
	struct elf_head head;
	bool found = elf_head_read(read_part, &(struct file_part){fd, offset, size}, &head);
	ret->count = 0;
	for (size_t i = 0; i < head.count; i++)
		if (head.segments[i].p_type == PT_LOAD)
			ret->at[ret->count++] = head.segments[i];
	return found;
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
	struct elf_file *file = elf_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	const char *id = file ? file->build_id : NULL;
	elf_file_release(file);
	if (module->build_id && id != module->build_id)
		return format_string("not used, because its build-id is %s", id ?: "missing");
	if (!read_load_segments(core->file.fd, first->offset, first->dumped, &loaded) ||
	    found.count != loaded.count ||
	    memcmp(found.at, loaded.at, found.count * sizeof(*found.at)) != 0)
		return copy_string("not used, because its segments are not those that were "
				   "loaded; a separate debug file goes in --debug-dir");
	return NULL;
}

static bool is_program(const struct core_target *core, const struct core_region *first)
{
	const struct target *target = &core->target;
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
