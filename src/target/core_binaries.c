#include "target/core_binaries.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "binary/elf_file.h"
#include "os/files.h"
#include "target/elf_memory.h"

// Why the file will not do, or NULL.
static char *find_fault(const struct core_binary *wanted, int fd)
{
	if (fd < 0)
		return copy_string(errno == EINVAL ? "not a regular file" : strerror(errno));
	struct elf_head found, loaded;
	struct elf_file *file = elf_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	bool loadable = file && elf_head_of(file->elf, &found);
	const char *id = file ? file->build_id : NULL;
	elf_file_release(file);
	if (!loadable)
		return copy_string("not an ELF program or library");
	if (!wanted->module)
		return NULL;
	if (wanted->module->build_id && id != wanted->module->build_id)
		return format_string("not used, because its build-id is %s", id ?: "missing");
	if (!elf_head_read(wanted->core, wanted->first->start, &loaded) ||
	    found.count != loaded.count ||
	    memcmp(found.loads, loaded.loads, found.count * sizeof(*found.loads)) != 0)
		return copy_string("not used, because its segments are not those that were "
				   "loaded; a separate debug file goes in --debug-dir");
	return NULL;
}

// Passes fd on if it will do. Otherwise closes it, and adds to the list of places tried.
static int consider(const struct core_binary *wanted, int fd, const char *root, const char *path,
		    char **tried)
{
	AUTO_FREE char *fault = find_fault(wanted, fd);
	if (!fault)
		return fd;
	close_descriptor(&fd);
	AUTO_FREE char *before = *tried;
	*tried = format_string("%s%s%s%s (%s)", before ?: "", before ? " and " : "", root, path,
			       fault);
	return -1;
}

int core_open_binary(const struct core_binary *wanted, const struct core_paths *paths, int root_fd,
		     char **warning)
{
	const struct mapping *entry = target_mapping(wanted->core, wanted->core->entry);
	bool program = entry && entry->inode == wanted->first->inode;
	const char *path = wanted->first->path,
		   *id = wanted->module ? wanted->module->build_id : NULL;
	AUTO_FREE char *tried = NULL;
	int fd = -1;
	if (program && paths->exe) {
		fd = consider(wanted, open_regular(AT_FDCWD, paths->exe), "", paths->exe, &tried);
	} else if (*path == '/') {
		if (paths->sysroot)
			fd = consider(wanted, open_regular_in_root(root_fd, path), paths->sysroot,
				      path, &tried);
		// Only a build-id can show that a file from some other place or time is the same.
		if (fd < 0 && (id || !(paths->sysroot || wanted->first->deleted)))
			fd = consider(wanted, open_regular(AT_FDCWD, path), "", path, &tried);
	}
	if (fd < 0 && (wanted->module || program))
		*warning = format_string(
			"%s%s%s was not found, so stacks and locks in it may be missing; "
			"tried %s; give %s",
			path_base(path), id ? " with build-id " : "", id ?: "",
			tried ?: "nothing, as it had been deleted",
			program ? "that very program with --exe"
				: "a copy of the process's root directory with --sysroot");
	return fd;
}
