#include "target/core.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "model/snapshot.h"
#include "os/files.h"
#include "target/elf_memory.h"
#include "target/modules.h"

enum { MAX_WARNINGS = 32 };
static const uint64_t FARTHEST_HEAP = (1ULL << 30) + (64 << 20); // from the end of the program

static struct core_target *as_core(struct target *target)
{
	return (struct core_target *)target;
}

static struct core_region *region_at(const struct core_target *core, uint64_t address)
{
	const struct target *target = &core->target;
	const struct mapping *mapping = target_mapping(target, address);
	return mapping ? &core->regions.at[mapping - target->mappings.at] : NULL;
}

static ssize_t read_region(const struct core_target *core, const struct core_region *region,
			   uint64_t address, void *buffer, size_t size)
{
	const struct mapping *mapping = &region->mapping;
	uint64_t at = address - mapping->start;
	if (at < region->dumped) {
		ssize_t got = pread(core->file.fd, buffer, MIN(size, region->dumped - at),
				    (off_t)(region->offset + at));
		// Of what a truncated core has lost, only code and headers are as in the file.
		if (got > 0 || !(mapping->executable || mapping->offset == 0))
			return got;
	}
	int fd = core->regions.at[region->first].fd;
	if (fd < 0 || mapping->writable || !mapping->readable)
		return 0;
	return pread(fd, buffer, MIN(size, mapping->end - address), (off_t)(mapping->offset + at));
}

static size_t read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	size_t done = 0;
	for (const struct core_region *region;
	     done < size && (region = region_at(as_core(target), address + done));) {
		ssize_t got = read_region(as_core(target), region, address + done,
					  (uint8_t *)buffer + done, size - done);
		if (got <= 0)
			break;
		done += (size_t)got;
	}
	return done;
}

static struct error *read_mappings(struct target *target)
{
	target->mappings.count = 0;
	vec_each (region, &as_core(target)->regions)
		vec_push(&target->mappings, region->mapping);
	return NULL;
}

static int open_module(struct target *target, const struct module *module)
{
	const struct core_region *region = region_at(as_core(target), module->start);
	int fd = region ? as_core(target)->regions.at[region->first].fd : -1;
	errno = ENOENT;
	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int open_path(struct target *target, const char *path)
{
	int root_fd = as_core(target)->root_fd;
	return root_fd >= 0 ? open_regular_in_root(root_fd, path) : open_regular(AT_FDCWD, path);
}

static void destroy(struct target *target)
{
	struct core_target *core = as_core(target);
	vec_each (region, &core->regions)
		close_descriptor(&region->fd);
	vec_free(&core->regions);
	vec_each (warning, &core->warnings)
		free(*warning);
	vec_free(&core->warnings);
	close_descriptor(&core->root_fd);
	core_file_deinit(&core->file);
	free(core);
}

static bool omits(struct target *target, uint64_t address)
{
	return !as_core(target)->file.lists_every_mapping || region_at(as_core(target), address);
}

static const struct target_ops core_ops = {.read = read_memory,
					   .read_mappings = read_mappings,
					   .open_module = open_module,
					   .open_path = open_path,
					   .destroy = destroy,
					   .omits = omits};

static void add_region(struct core_target *core, struct core_region region)
{
	struct mapping *mapping = &region.mapping;
	region.first = core->regions.count;
	region.fd = -1;
	const struct core_region *last = core->regions.count ? vec_last(&core->regions) : NULL;
	if (last && last->mapping.end > mapping->start)
		return;
	// Some loaders leave anonymous memory between the segments of one file.
	if (last && !last->mapping.inode && mapping->offset && last > core->regions.at)
		last--;
	if (last && mapping->inode && last->mapping.inode == mapping->inode)
		region.first = last->first;
	if (!mapping->inode && mapping->start == core->file.vdso)
		mapping->path = "[vdso]";
	else if (!mapping->inode &&
		 core->file.initial_stack - mapping->start < mapping->end - mapping->start)
		mapping->path = "[stack]";
	vec_push(&core->regions, region);
}

static void merge_regions(struct core_target *core)
{
	const struct core_file *file = &core->file;
	for (size_t s = 0, m = 0; s < file->segments.count || m < file->mapped.count;) {
		int order = s == file->segments.count ? 1
			    : m == file->mapped.count ? -1
						      : COMPARE(file->segments.at[s].mapping.start,
								file->mapped.at[m].start);
		struct core_region region =
			order <= 0 ? file->segments.at[s++]
				   : (struct core_region){.mapping = file->mapped.at[m]};
		if (order >= 0) {
			const struct mapping *mapped = &file->mapped.at[m++];
			region.mapping.offset = mapped->offset;
			region.mapping.inode = mapped->inode;
			region.mapping.path = mapped->path;
			region.mapping.deleted = mapped->deleted;
		}
		add_region(core, region);
	}
}

// gcore gives no permissions for what it leaves out, but the file's own headers do. A mapping
// starts up to a page before its segment, and the core's pages need not be the size of ours.
static void infer_permissions(struct core_region *region, const struct core_region *first,
			      const struct elf_head *head)
{
	uint64_t bias = first->mapping.start - head->base;
	uint64_t start = region->mapping.start - bias, end = region->mapping.end - bias;
	for (const Elf64_Phdr *load = head->loads; load < head->loads + head->count; load++) {
		if (end <= load->p_vaddr || start >= load->p_vaddr + load->p_memsz)
			continue;
		region->mapping.executable = load->p_flags & PF_X;
		region->mapping.writable = load->p_flags & PF_W;
	}
}

static void open_binary(struct core_target *core, struct core_region *first,
			const struct module *module)
{
	AUTO_FREE char *warning = NULL;
	first->fd = core_open_binary(&(struct core_binary){&core->target, &first->mapping, module},
				     &core->paths, core->root_fd, &warning);
	if (warning && core->warnings.count < MAX_WARNINGS)
		vec_push(&core->warnings, copy_string(warning));
}

// Returns how many binaries had to be taken on trust, because the core lacks their headers.
static size_t classify_files(struct core_target *core)
{
	size_t unchecked = 0, described = SIZE_MAX;
	struct elf_head head = {0};
	vec_each (region, &core->regions) {
		struct core_region *first = &core->regions.at[region->first];
		if (!region->mapping.inode)
			continue;
		if (described != region->first) {
			described = region->first;
			if (!elf_head_read(&core->target, first->mapping.start, &head) &&
			    first == region && !first->mapping.offset && !first->mapping.writable) {
				open_binary(core, first, NULL);
				unchecked +=
					elf_head_read(&core->target, first->mapping.start, &head);
			}
		}
		// A core does not say which mappings are shared, so any file but a binary may be.
		region->mapping.shared = !head.count && !first->mapping.executable &&
					 (region->mapping.writable || !region->listed) &&
					 first->mapping.writable == region->mapping.writable;
		if (head.count && !region->listed)
			infer_permissions(region, first, &head);
	}
	return unchecked;
}

static void name_heap(struct core_target *core, const struct module *program)
{
	vec_each (region, &core->regions) {
		struct mapping *mapping = &region->mapping;
		if (mapping->start < program->end)
			continue;
		if (!*mapping->path && mapping->writable &&
		    mapping->start - program->end < FARTHEST_HEAP)
			mapping->path = "[heap]";
		return;
	}
}

static void warn_of_damage(struct core_target *core)
{
	const struct core_file *file = &core->file;
	if (file->full_size > file->size)
		vec_push(&core->warnings,
			 format_string("the core is truncated to %" PRIu64 " of %" PRIu64
				       " bytes, so stacks, locks and hangs may be missing; check "
				       "'ulimit -c' and the free space where it was written",
				       file->size, file->full_size));
	if (!file->lists_every_thread)
		vec_push(&core->warnings, copy_string("the core's notes cannot all be read, so "
						      "threads may be missing; dump it again"));
	if (!file->mapped.count)
		vec_push(&core->warnings,
			 copy_string("the core does not list its mapped files, so stacks and "
				     "locks may be missing; try gdb"));
}

static struct error *load(struct core_target *core)
{
	struct target *target = &core->target;
	target->arch = core->file.arch;
	target->pid = core->file.pid;
	target->entry = core->file.entry;
	target->parent = core->file.parent;
	memcpy(target->name, core->file.name, sizeof(core->file.name));
	target->lacks_threads = !core->file.lists_every_thread;
	warn_of_damage(core);

	merge_regions(core);
	error_destroy(read_mappings(target));
	size_t unchecked = classify_files(core);
	if (unchecked)
		vec_push(&core->warnings,
			 format_string("the core lacks the build-id of %zu mapped file%s, taken on "
				       "trust; if any has changed since, give the old ones with "
				       "--exe and --sysroot",
				       unchecked, plural(unchecked)));
	// No other file is open yet, so the modules' build-ids are the core's own.
	struct error *error = target_refresh(target);
	vec_each (module, &target->modules) {
		struct core_region *first =
			&core->regions.at[region_at(core, module->start)->first];
		if (first->mapping.inode && first->fd < 0)
			open_binary(core, first, module);
		if (module->main)
			name_heap(core, module);
	}
	return error ?: read_mappings(target);
}

static struct error *check_paths(struct core_target *core)
{
	const struct core_paths *paths = &core->paths;
	AUTO_CLOSE int exe = paths->exe ? open_regular(AT_FDCWD, paths->exe) : -1;
	if (paths->exe && exe < 0)
		return error_create(errno, "--exe %s: %s; give the program that dumped the core",
				    paths->exe, strerror(errno));
	if (!paths->sysroot)
		return NULL;
	core->root_fd = open(paths->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (core->root_fd >= 0)
		return NULL;
	return error_create(errno,
			    "--sysroot %s: %s; give a directory that holds the process's files "
			    "under their own paths",
			    paths->sysroot, strerror(errno));
}

struct error *core_target_open(const struct core_paths *paths, struct core_target **ret)
{
	struct core_target *core = allocate(1, sizeof(*core));
	core->target.ops = &core_ops;
	core->paths = *paths;
	core->root_fd = -1;
	struct error *error =
		core_file_open(paths->core, &core->file) ?: check_paths(core) ?: load(core);
	if (error)
		target_destroy(&core->target);
	else
		*ret = core;
	return error;
}
