#include "symbols/perf_map.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/intern.h"

enum { MAX_MAP_BYTES = 64 << 20, MAX_ENTRIES = 1 << 20, MAX_NAME = 2048 };
static const double REREAD_S = 0.25, CLOCK_SLACK_S = 2;

#define MAP_PATH "/tmp/perf-%d.map"

void perf_map_deinit(struct perf_map *map)
{
	ranges_deinit(&map->ranges);
	vec_free(&map->names);
	arena_deinit(&map->arena);
	*map = (struct perf_map){.next_read = map->next_read};
}

// "START SIZE name", with the numbers in hex.
static void add_line(struct perf_map *map, char *line)
{
	char *after_start, *name;
	uint64_t start = strtoull(line, &after_start, 16), size = strtoull(after_start, &name, 16);
	size_t blanks = strspn(name, " \t"), length = strcspn(name + blanks, "\r");
	if (!size || start + size < start || !blanks || !length || map->names.count >= MAX_ENTRIES)
		return;
	name += blanks;
	name[length < MAX_NAME ? length : MAX_NAME] = '\0';
	ranges_add(&map->ranges, start, size, map->names.count);
	vec_push(&map->names, arena_copy(&map->arena, name));
}

static bool read_tail(const struct perf_map *map, int fd, char *tail)
{
	size_t size = MIN(map->consumed, sizeof(map->tail));
	memset(tail, 0, sizeof(map->tail));
	return pread(fd, tail, size, (off_t)(map->consumed - size)) == (ssize_t)size;
}

// Most runtimes append, but a JVM writes the same file anew each time that it is asked.
static bool was_rewritten(const struct perf_map *map, int fd)
{
	char tail[sizeof(map->tail)];
	return !read_tail(map, fd, tail) || memcmp(tail, map->tail, sizeof(tail)) != 0;
}

// The last line may be half written, so it counts only once it has its newline.
static void read_new_lines(struct perf_map *map, int fd, size_t size)
{
	AUTO_FREE char *text = allocate(size, 1);
	ssize_t got = pread(fd, text, size, (off_t)map->consumed);
	if (got <= 0)
		return;
	char *line = text;
	for (char *end; (end = memchr(line, '\n', (size_t)(text + got - line))); line = end + 1) {
		*end = '\0';
		add_line(map, line);
	}
	map->consumed += (size_t)(line - text);
	read_tail(map, fd, map->tail);
	map->missed = false;
	ranges_sort(&map->ranges);
}

// Anyone can write in /tmp, and nobody removes these files.
static const char *objection(const struct target *target, const struct stat *status)
{
	if (status->st_uid != target->owner && status->st_uid != 0)
		return "belongs to another user; give it to the user of the process";
	if ((double)status->st_mtime + CLOCK_SLACK_S < target->started_at)
		return "is older than the process; have the process write it again";
	if (status->st_size > MAX_MAP_BYTES)
		return "is larger than 64 MiB; have the process write it again";
	return NULL;
}

static void follow_file(struct perf_map *map, struct target *target)
{
	char path[32];
	snprintf(path, sizeof(path), MAP_PATH, target->inner_pid);
	AUTO_CLOSE int fd = target_open_path(target, path);
	struct stat status;
	if (fd < 0 && errno == EINVAL)
		map->problem =
			"is not a regular file; remove it, and have the process write it again";
	if (fd < 0 || fstat(fd, &status) != 0)
		return;
	const char *problem = objection(target, &status);
	size_t size = (size_t)status.st_size;
	if (problem || status.st_ino != map->inode || was_rewritten(map, fd))
		perf_map_deinit(map);
	map->problem = problem;
	map->inode = status.st_ino;
	if (!problem && size > map->consumed)
		read_new_lines(map, fd, size - map->consumed);
}

const char *perf_map_name(struct perf_map *map, struct target *target, uint64_t address)
{
	double now = clock_now();
	if (target->inner_pid && now >= map->next_read) {
		follow_file(map, target);
		// However large the file, reading takes at most a tenth of our time.
		map->next_read = now + fmax(REREAD_S, 10 * (clock_now() - now));
	}
	// Memory is reused for new code, so the last line that covers the address is right.
	const struct range *latest = ranges_find(&map->ranges, address);
	for (const struct range *range = latest; range;
	     range = ranges_next(&map->ranges, range, address))
		if (range->value > latest->value)
			latest = range;
	if (latest)
		return intern(map->names.at[latest->value]);
	const struct mapping *mapping = target_mapping(target, address);
	map->missed |= target->inner_pid && mapping && mapping->executable;
	return NULL;
}

void perf_map_explain(const struct perf_map *map, const struct target *target,
		      struct snapshot *snapshot)
{
	if (map->problem)
		snapshot_warn(snapshot, "generated code has no names: " MAP_PATH " %s",
			      target->inner_pid, map->problem);
	else if (map->missed)
		snapshot_warn(
			snapshot,
			"generated code has no names: " MAP_PATH " %s; have the process write "
			"it, as with 'jcmd PID Compiler.perfmap', 'node --perf-basic-prof' or "
			"DOTNET_PerfMapEnabled=1",
			target->inner_pid, map->inode ? "does not list it all" : "is missing");
}
