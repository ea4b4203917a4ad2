#include "symbols/files.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "os/files.h"
#include "symbols/fetch.h"

enum { MAX_VDSO_SIZE = 1 << 20 };

static void add_debug_dir(struct file_search *search, const char *dir)
{
	AUTO_FREE char *absolute = dir[0] == '/' ? NULL : realpath(dir, NULL);
	if (dir[0])
		vec_push(&search->debug_dirs, intern(absolute ? absolute : dir));
}

void file_search_add_dirs(struct file_search *search, const char *const *dirs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_debug_dir(search, dirs[i]);
	const char *setting = getenv("LOCKWATCH_DEBUG_PATH");
	AUTO_FREE char *defaults = copy_string(setting ? setting : "/usr/lib/debug");
	for (char *rest = defaults; rest;)
		add_debug_dir(search, strsep(&rest, ":"));
}

// One search for one file, which is known by its build-id or else by its checksum.
struct quest {
	const struct file_search *search;
	const char *build_id;
	uint32_t checksum;
	struct elf_file *found;
	const char *path, *mismatch;
};

static void consider(struct quest *quest, int fd, const char *path)
{
	struct elf_file *file = elf_file_open(fd);
	if (!file)
		return;
	// dwz's shared file may hold nothing but strings.
	if (elf_file_has_dwarf(file) || elf_file_has_symtab(file) ||
	    elf_file_named_contents(file, ".debug_str").at) {
		if (quest->build_id ? file->build_id == quest->build_id
				    : elf_file_has_checksum(file, quest->checksum)) {
			quest->found = file;
			quest->path = intern(path);
			return;
		}
		quest->mismatch = intern(path);
	}
	elf_file_release(file);
}

enum roots { TARGET_ROOT, BOTH_ROOTS };

PRINTF_LIKE(3, 4)
static void try_path(struct quest *quest, enum roots roots, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *path = vformat_string(format, args);
	va_end(args);
	if (!quest->found && roots == BOTH_ROOTS)
		consider(quest, open_regular(AT_FDCWD, path), path);
	if (!quest->found && path[0] == '/')
		consider(quest, target_open_path(quest->search->target, path), path);
}

static void try_build_id(struct quest *quest)
{
	if (!quest->build_id || strlen(quest->build_id) < 4)
		return;
	vec_each (dir, &quest->search->debug_dirs)
		try_path(quest, BOTH_ROOTS, "%s/.build-id/%.2s/%s.debug", *dir, quest->build_id,
			 quest->build_id + 2);
	const char *fetched = quest->found ? NULL : fetch_path(quest->build_id);
	if (fetched)
		consider(quest, open_regular(AT_FDCWD, fetched), fetched);
}

static int directory_length(const char *path)
{
	return (int)(path_base(path) - path); // with its last slash
}

static void try_name(struct quest *quest, const char *module_path, const char *name)
{
	if (strnlen(name, NAME_MAX + 1) > NAME_MAX || strchr(name, '/'))
		return;
	int length = directory_length(module_path);
	try_path(quest, TARGET_ROOT, "%.*s%s", length, module_path, name);
	try_path(quest, TARGET_ROOT, "%.*s.debug/%s", length, module_path, name);
	vec_each (dir, &quest->search->debug_dirs) {
		try_path(quest, BOTH_ROOTS, "%s%.*s%s", *dir, length, module_path, name);
		try_path(quest, BOTH_ROOTS, "%s/%s", *dir, name);
	}
}

// Returns its path, or NULL.
static const char *find_debug_file(struct module_files *files, const struct file_search *search,
				   const struct module *module)
{
	struct quest quest = {.search = search, .build_id = intern(module->build_id)};
	if (!quest.build_id && files->found.loaded)
		quest.build_id = files->found.loaded->build_id;
	// Asked before the search, so that a file that arrives during it is not missed.
	bool has_arrived = fetch_path(quest.build_id);
	try_build_id(&quest);
	const char *link = files->found.loaded ? dwelf_elf_gnu_debuglink(files->found.loaded->elf,
									 &quest.checksum)
					       : NULL;
	if (link)
		try_name(&quest, module->path, link);
	// People also keep NAME.debug, or the file as it was before strip, with no link to it.
	if (quest.build_id && !quest.found) {
		AUTO_FREE char *name = format_string("%s.debug", module->name);
		try_name(&quest, module->path, name);
		vec_each (dir, &search->debug_dirs)
			try_path(&quest, BOTH_ROOTS, "%s/%s", *dir, path_base(module->name));
	}
	if (!has_arrived && !elf_file_has_dwarf(files->found.loaded) &&
	    !elf_file_has_dwarf(quest.found))
		files->awaited = quest.build_id;
	files->found.debug = quest.found;
	files->mismatch = quest.found ? NULL : quest.mismatch;
	return quest.path;
}

// The section holds a path, a zero, and a build-id. Returns that, or NULL.
static const char *shared_file_id(const struct elf_file *file, const char **path)
{
	struct bytes link = elf_file_named_contents(file, ".gnu_debugaltlink");
	size_t length = link.at ? strnlen(link.at, link.size) : 0;
	if (length == link.size || length >= PATH_MAX)
		return NULL;
	*path = link.at;
	return build_id_text((struct bytes){link.at + length + 1, link.size - length - 1});
}

// The file into which dwz moved the DWARF that file, found at path, shares with others; or NULL.
static struct elf_file *open_shared_debug_file(const struct file_search *search,
					       const struct elf_file *file, const char *path)
{
	const char *link = NULL;
	struct quest quest = {.search = search, .build_id = shared_file_id(file, &link)};
	if (!quest.build_id)
		return NULL;
	AUTO_FREE char *name = format_string("%.*s", PATH_MAX, link);
	try_build_id(&quest);
	int prefix = name[0] == '/' ? 0 : directory_length(path);
	try_path(&quest, TARGET_ROOT, "%.*s%s", prefix, path, name);
	// The target chose this path, so in our own root it counts only inside a debug directory.
	const char *in_dwz = strstr(name, ".dwz/");
	if (in_dwz && !strstr(in_dwz, ".."))
		vec_each (dir, &search->debug_dirs)
			try_path(&quest, BOTH_ROOTS, "%s/%s", *dir, in_dwz);
	try_name(&quest, path, path_base(name));
	return quest.found;
}

static struct elf_file *read_vdso(struct target *target, const struct module *module)
{
	// The section headers lie past the last segment, but inside the mapping.
	uint64_t size = module->first.end - module->first.start;
	struct image image;
	if (!image_allocate(size < MAX_VDSO_SIZE ? size : MAX_VDSO_SIZE, &image))
		return NULL;
	target_read_some(target, module->first.start, image.bytes, image.size);
	return elf_file_from_image(image);
}

static void open_loaded_file(struct module_files *files, struct target *target,
			     const struct module *module)
{
	files->found.loaded = strcmp(module->path, "[vdso]") == 0
				      ? read_vdso(target, module)
				      : elf_file_open(target_open_module(target, module));
	if (!files->found.loaded) {
		files->problem = module->first.deleted ? "it was deleted or replaced after loading"
						       : intern(strerror(errno));
	} else if (module->build_id && files->found.loaded->build_id != intern(module->build_id)) {
		elf_file_release(files->found.loaded);
		files->found.loaded = NULL;
		files->problem = "it is not the build that was loaded";
	}
}

void module_files_init(struct module_files *files, const struct file_search *search,
		       const struct module *module)
{
	*files = (struct module_files){0};
	open_loaded_file(files, search->target, module);
	const struct elf_file *loaded = files->found.loaded;
	bool has_dwarf = elf_file_has_dwarf(loaded);
	const char *debug_path = has_dwarf && elf_file_has_symtab(loaded)
					 ? NULL
					 : find_debug_file(files, search, module);
	if (has_dwarf)
		files->found.shared = open_shared_debug_file(search, loaded, module->path);
	else if (debug_path)
		files->found.shared =
			open_shared_debug_file(search, files->found.debug, debug_path);
	// A debug file from a server has its dwz file there too.
	if (debug_path && debug_path == fetch_path(files->found.debug->build_id)) {
		const char *link, *shared = shared_file_id(files->found.debug, &link);
		files->awaited = fetch_path(shared) ? NULL : shared;
	}
}

bool module_files_are_outdated(const struct module_files *files)
{
	return files->awaited && fetch_path(files->awaited);
}

void module_files_deinit(struct module_files *files)
{
	elf_file_release(files->found.loaded);
	elf_file_release(files->found.debug);
	elf_file_release(files->found.shared);
}
