#include "ui/detail_source.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "base/text.h"
#include "ui/rights.h"

enum { CACHED_FILES = 16, DIRECTORIES_UP = 4, TAB_WIDTH = 4 };

struct source {
	const char *file, *module_path; // interned
	char *text;			// NULL if it is not at hand
	bool is_newer;
};

static bool is_named_like_source(const char *path)
{
	static const char *const endings[] = {
		"c",   "h",	"cc",  "cp",  "cpp", "cxx", "c++", "hh",  "hpp", "hxx",
		"h++", "inl",	"ipp", "tcc", "tpp", "cu",  "cuh", "hip", "m",	 "mm",
		"f",   "for",	"f77", "f90", "f95", "f03", "f08", "rs",  "go",	 "zig",
		"d",   "swift", "adb", "ads", "pyx", "nim", "s",   "y",	  "l",
	};
	const char *dot = strrchr(path_base(path), '.');
	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (strcasecmp(dot + 1, endings[i]) == 0)
			return true;
	return false;
}

// A link named main.c may lead anywhere.
static bool leads_to_source(int fd)
{
	char link[48], path[PATH_MAX];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	ssize_t length = readlink(link, path, sizeof(path) - 1);
	path[MAX(length, 0)] = '\0';
	return is_named_like_source(path);
}

static bool load(struct source *source, const struct rights *rights, const char *directory)
{
	AUTO_FREE char *path = format_string("%s/%s", directory, source->file);
	AUTO_CLOSE int fd = rights_open(rights, path);
	struct stat status, module;
	if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > SOURCE_MAX_BYTES ||
	    !leads_to_source(fd))
		return false;
	char *text = allocate((size_t)status.st_size + 1, 1);
	if (read(fd, text, (size_t)status.st_size) != status.st_size ||
	    strlen(text) != (size_t)status.st_size) {
		free(text);
		return false;
	}
	source->text = text;
	AUTO_CLOSE int module_fd =
		source->module_path ? rights_open(rights, source->module_path) : -1;
	source->is_newer = module_fd >= 0 && fstat(module_fd, &module) == 0 &&
			   status.st_mtime > module.st_mtime;
	return true;
}

// A relative path starts at the build directory, which is most often at or above the module's.
static bool find(struct source *source, pid_t pid, const char *mapped_path)
{
	CLEANUP(rights_deinit) struct rights rights = rights_of(pid, mapped_path);
	free(source->text);
	source->text = NULL;
	if (source->file[0] == '/')
		return load(source, &rights, "");
	AUTO_FREE char *directory = copy_string(source->module_path ?: "");
	char *slash;
	for (int i = 0; i <= DIRECTORIES_UP && (slash = strrchr(directory, '/')); i++) {
		*slash = '\0';
		if (load(source, &rights, directory))
			return true;
	}
	AUTO_FREE char *ours = getcwd(NULL, 0);
	return ours && load(source, &rights, ours);
}

// A frame does not say which process it is from, so each that it could be from must have the right.
static void find_for_owners(struct source *source, const struct snapshot *snapshot,
			    const struct frame *frame)
{
	vec_each (process, &snapshot->processes)
		vec_each (module, &process->modules)
			if (frame->module && module->name &&
			    strcmp(module->name, frame->module) == 0 &&
			    module->bias == frame->pc - frame->offset &&
			    !find(source, process->pid, module->path))
				return;
	if (!source->text)
		find(source, 0, NULL);
}

static const char *module_path(const struct snapshot *snapshot, const char *name)
{
	vec_each (process, &snapshot->processes)
		vec_each (module, &process->modules)
			if (name && module->name && strcmp(module->name, name) == 0)
				return module->path;
	return NULL;
}

static const struct source *source_for(const struct snapshot *snapshot, bool is_live,
				       const struct frame *frame)
{
	static struct source cache[CACHED_FILES];
	static size_t loaded;
	struct source wanted = {.file = intern(frame->file),
				.module_path = intern(module_path(snapshot, frame->module))};
	for (size_t i = 0; i < CACHED_FILES; i++)
		if (cache[i].file == wanted.file && cache[i].module_path == wanted.module_path)
			return &cache[i];
	struct source *oldest = &cache[loaded++ % CACHED_FILES];
	free(oldest->text);
	*oldest = wanted;
	if (is_live)
		find_for_owners(oldest, snapshot, frame);
	else
		find(oldest, 0, NULL);
	return oldest;
}

static void copy_line(char *out, size_t size, const char *line)
{
	size_t length = 0;
	for (; *line && *line != '\n' && length + TAB_WIDTH < size; line++) {
		if (*line != '\t') {
			out[length++] = *line;
			continue;
		}
		do
			out[length++] = ' ';
		while (length % TAB_WIDTH);
	}
	while (length && (out[length - 1] == '\r' || out[length - 1] == ' '))
		length--;
	out[length] = '\0';
}

static void remove_indentation(struct source_excerpt *excerpt)
{
	size_t common = SIZE_MAX;
	for (int i = 0; i < excerpt->count; i++)
		if (*excerpt->lines[i])
			common = MIN(common, strspn(excerpt->lines[i], " "));
	for (int i = 0; i < excerpt->count; i++) {
		char *line = excerpt->lines[i];
		if (*line)
			memmove(line, line + common, strlen(line + common) + 1);
	}
}

bool source_excerpt(const struct snapshot *snapshot, bool is_live, const struct frame *frame,
		    struct source_excerpt *ret)
{
	if (!frame->file || frame->line <= 0 || frame->line > SOURCE_MAX_BYTES ||
	    !is_named_like_source(frame->file))
		return false;
	const struct source *source = source_for(snapshot, is_live, frame);
	*ret = (struct source_excerpt){.first_line = MAX(frame->line - SOURCE_BEFORE, 1),
				       .is_newer = source->is_newer};
	const char *at = source->text;
	if (starts_with(at, "\xef\xbb\xbf")) // a byte order mark
		at += 3;
	for (int line = 1; at && *at && line <= frame->line + SOURCE_AFTER; line++) {
		if (line >= ret->first_line)
			copy_line(ret->lines[ret->count++], sizeof(ret->lines[0]), at);
		at = strchrnul(at, '\n');
		at += *at == '\n';
	}
	remove_indentation(ret);
	return ret->first_line + ret->count > frame->line;
}
