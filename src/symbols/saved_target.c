#include "symbols/saved_target.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/intern.h"
#include "os/files.h"

enum { MAX_BUILD_ID_DIGITS = 128 };

static size_t read_nothing(struct target *target, uint64_t address, void *buffer, size_t size)
{
	(void)target, (void)address, (void)buffer, (void)size;
	return 0;
}

static int open_path(struct target *target, const char *path)
{
	(void)target;
	return open_regular(AT_FDCWD, path);
}

static int open_module(struct target *target, const struct module *module)
{
	errno = ENOENT;
	return module->build_id ? open_path(target, module->path) : -1;
}

static void destroy(struct target *target)
{
	free(target);
}

static const struct target_ops saved_ops = {.read = read_nothing,
					    .open_module = open_module,
					    .open_path = open_path,
					    .destroy = destroy};

// It becomes part of a path and of a URL.
static bool is_build_id(const char *text)
{
	size_t digits = text ? strspn(text, "0123456789abcdef") : 0;
	return digits && digits <= MAX_BUILD_ID_DIGITS && !text[digits];
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct module *)left)->start, ((const struct module *)right)->start);
}

struct target *saved_target_create(const struct process *process)
{
	struct target *target = allocate(1, sizeof(*target));
	target->ops = &saved_ops;
	target->pid = process->pid;
	vec_each (info, &process->modules) {
		if (!info->name || !info->path)
			continue;
		bool findable = info->path[0] == '/' && is_build_id(info->build_id);
		vec_push(&target->modules,
			 (struct module){.name = intern(info->name),
					 .path = intern(info->path),
					 .build_id = findable ? intern(info->build_id) : NULL,
					 .start = info->bias,
					 .end = UINT64_MAX,
					 .bias = info->bias});
	}
	vec_sort(&target->modules, compare_starts);
	for (size_t i = 1; i < target->modules.count; i++)
		target->modules.at[i - 1].end = target->modules.at[i].start;
	return target;
}
