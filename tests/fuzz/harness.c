#include "harness.h"

#include <string.h>
#include <sys/mman.h>

const struct harness *harness_prepare(const char *name)
{
	static const struct harness *const all[] = {
		&recording_harness, &snapshot_harness, &core_harness,  &proc_harness,
		&perf_map_harness,  &elf_harness,      &locks_harness, &unwind_harness,
		&walk_harness,	    &runtimes_harness};
	unsetenv("DEBUGINFOD_URLS");
	setenv("LOCKWATCH_DEBUG_PATH", "", 1);
	for (size_t i = 0; name && i < ARRAY_SIZE(all); i++)
		if (strcmp(all[i]->name, name) == 0)
			return all[i];
	return NULL;
}

void harness_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: ERROR: this does not hold: %s\n", file, line, condition);
	abort();
}

size_t mutation_pick(struct mutation *mutation, size_t choices)
{
	return (size_t)rand_r(&mutation->seed) % choices;
}

struct memory_file memory_file_create(const void *data, size_t size)
{
	struct memory_file file = {.fd = memfd_create("input", MFD_CLOEXEC)};
	MUST_HOLD(file.fd >= 0 && (!size || pwrite(file.fd, data, size, 0) == (ssize_t)size));
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

void memory_file_deinit(struct memory_file *file)
{
	close_descriptor(&file->fd);
}

bool mutate_in_place(struct mutation *mutation)
{
	enum { WINDOW = 16 };
	if (mutation->size <= WINDOW)
		return false;
	// Tables and code matter more than the zeros between them.
	uint8_t *window = mutation->data;
	for (int tries = 0; tries < 4; tries++) {
		window = mutation->data + mutation_pick(mutation, mutation->size - WINDOW);
		if (memcmp(window, (uint8_t[WINDOW]){0}, WINDOW) != 0)
			break;
	}
	if (mutation_pick(mutation, 4))
		mutation->mutate_bytes(window, WINDOW, WINDOW);
	else
		memmove(window, mutation->data + mutation_pick(mutation, mutation->size - WINDOW),
			1 + mutation_pick(mutation, WINDOW));
	return true;
}
