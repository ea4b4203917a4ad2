// The lock families and the runtimes, on cores of real programs in which the input overwrites some
// words. An input is the name of a core in $FUZZ_CORES, a newline, and patches.
#include <glob.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "harness.h"
#include "resolve/history.h"
#include "resolve/lock_names.h"
#include "resolve/resolver.h"
#include "sampler/core.h"

enum {
	MAX_PATCHES = 24,
	LARGEST_LOCK = 512,
	LARGEST_TABLE = 4096,
	WORDS_IN_FRAME = 12,
	FRAMES = 8
};

struct patch {
	uint8_t where, what;
	uint16_t place;
	uint64_t value;
} __attribute__((packed));

typedef VEC(uint64_t) address_list;

// It stays open, since reading its symbols takes far longer than a snapshot.
struct scene {
	const char *path;
	struct core_target *core;
	struct resolver resolver;
	struct resolver_process process;
	address_list objects, stacks; // the 32-bit words that a snapshot of the unchanged core uses
};

static const struct target_ops *core_ops;
static struct target_ops patched_ops;
static struct scene *learning;
static bool for_runtimes;
static struct overwrite {
	uint64_t address, value;
	size_t size;
} overwrites[MAX_PATCHES];
static size_t overwrite_count;

static void learn(address_list *list, uint64_t address, size_t size)
{
	for (uint64_t word = address & ~UINT64_C(3); word < address + size; word += 4)
		vec_push(list, word);
}

static size_t read_patched(struct target *target, uint64_t address, void *buffer, size_t size)
{
	size = core_ops->read(target, address, buffer, size);
	if (learning && for_runtimes) // they follow constant tables too
		learn(&learning->objects, address, MIN(size, LARGEST_TABLE));
	else if (learning && size && size <= LARGEST_LOCK &&
		 target_mapping(target, address)->writable)
		learn(&learning->objects, address, size);
	for (const struct overwrite *it = overwrites; it < overwrites + overwrite_count; it++)
		for (size_t i = 0; i < it->size; i++)
			if (it->address + i - address < size)
				((uint8_t *)buffer)[it->address + i - address] =
					(uint8_t)(it->value >> 8 * i);
	return size;
}

static struct snapshot *take_snapshot(struct scene *scene)
{
	struct process_state *process = &scene->process.state;
	while (process->tasks.count)
		process_retire_task(*vec_last(&process->tasks));
	process->departed_count = 0;
	// What a runtime has cached would hide this input's patches, and keep the last one's.
	runtimes_close(&process->runtimes);
	process->runtimes_generation = 0;
	history_forget(&scene->resolver);
	lock_names_forget(&scene->resolver);
	return core_resolve(&scene->process);
}

static void open_scene(struct scene *scene)
{
	struct core_target *core;
	MUST_HOLD(!core_target_open(
		&(struct core_paths){.core = scene->path, .sysroot = getenv("FUZZ_SYSROOT")},
		&core));
	core_ops = core->target.ops;
	patched_ops = *core_ops;
	patched_ops.read = read_patched;
	core->target.ops = &patched_ops;
	static const struct symbol_options symbols = {.saved = true};
	scene->core = core;
	resolver_process_init(&scene->process, &scene->resolver, &core->target, NULL, &symbols);
	vec_push(&scene->resolver.processes, &scene->process);
	if (for_runtimes) // so that what is read once to unwind is not learnt
		snapshot_release(take_snapshot(scene));
	learning = scene;
	snapshot_release(take_snapshot(scene));
	learning = NULL;
	vec_each (task, &scene->process.state.tasks)
		for (size_t i = 0; i < MIN((*task)->trace.frames.count, FRAMES); i++)
			learn(&scene->stacks, (*task)->trace.frames.at[i].sp - 16,
			      (size_t)WORDS_IN_FRAME * 8);
}

static struct scene *find_scene(const char *name, size_t length)
{
	static glob_t cores;
	static struct scene *scenes;
	if (!scenes) {
		AUTO_FREE char *pattern = format_string("%s/*", getenv("FUZZ_CORES") ?: "?");
		MUST_HOLD(glob(pattern, 0, NULL, &cores) == 0);
		scenes = allocate(cores.gl_pathc, sizeof(*scenes));
	}
	for (size_t i = 0; i < cores.gl_pathc; i++) {
		const char *base = path_base(cores.gl_pathv[i]);
		if (strlen(base) != length || memcmp(base, name, length) != 0)
			continue;
		scenes[i].path = cores.gl_pathv[i];
		if (!scenes[i].core)
			open_scene(&scenes[i]);
		return &scenes[i];
	}
	return NULL;
}

static uint64_t place_in(const struct scene *scene, bool stack, size_t place)
{
	const address_list *list =
		stack || !scene->objects.count ? &scene->stacks : &scene->objects;
	return list->at[place % list->count];
}

// Addresses and copies of other words are what tie a queue in a knot.
static struct overwrite overwrite_for(const struct scene *scene, struct patch patch)
{
	struct target *target = scene->process.state.target;
	const struct core_file *file = &scene->core->file;
	size_t pointer = target->arch->pointer_size;
	uint64_t address = place_in(scene, patch.where % 4 == 1, patch.place), old = 0;
	uint64_t other = place_in(scene, patch.where & 4, patch.value) / pointer * pointer;
	struct overwrite wide = {address / pointer * pointer, patch.value, pointer};
	struct overwrite narrow = {address, patch.value, 4};
	target_read(target, address, &old, 4);
	switch (patch.what % 8) {
	case 0:
		return narrow;
	case 1:
		narrow.value = old ^ UINT64_C(1) << patch.value % 32;
		return narrow;
	case 2:
		narrow.value = (uint64_t)file->threads.at[patch.value % file->threads.count].tid;
		return narrow;
	case 3:
		wide.value = other;
		return wide;
	case 4:
		target_read_pointer(target, other, &wide.value);
		return wide;
	case 5:
		wide.value = patch.value % 8 - 2;
		return wide;
	case 6:
		wide.value = wide.address - patch.value % 8 * pointer;
		return wide;
	default:
		return wide;
	}
}

static void run(const uint8_t *data, size_t size)
{
	const uint8_t *at = memchr(data, '\n', size);
	overwrite_count = 0;
	struct scene *scene = at ? find_scene((const char *)data, (size_t)(at++ - data)) : NULL;
	if (!scene)
		return;
	for (struct patch patch; at + sizeof(patch) <= data + size && overwrite_count < MAX_PATCHES;
	     at += sizeof(patch)) {
		memcpy(&patch, at, sizeof(patch));
		struct overwrite next = overwrite_for(scene, patch);
		overwrites[overwrite_count++] = next;
	}
	struct snapshot *snapshot = take_snapshot(scene);
	render_snapshot(snapshot);
	snapshot_release(snapshot);
}

// Adds or replaces a whole patch, or changes one.
static bool mutate(struct mutation *mutation)
{
	uint8_t *first = memchr(mutation->data, '\n', mutation->size);
	if (!first)
		return false;
	first++;
	size_t size = sizeof(struct patch), name_size = (size_t)(first - mutation->data);
	size_t count = (mutation->size - name_size) / size;
	size_t index = mutation_pick(mutation, count + 1);
	uint8_t *patch = first + index * size;
	if (patch + size > mutation->data + mutation->capacity)
		return false;
	if (index < count && mutation_pick(mutation, 2))
		mutation->mutate_bytes(patch, size, size);
	else
		for (size_t i = 0; i < size; i++)
			patch[i] = (uint8_t)mutation_pick(mutation, 256);
	mutation->size = name_size + MAX(count, index + 1) * size;
	return true;
}

static void run_runtimes(const uint8_t *data, size_t size)
{
	for_runtimes = true;
	run(data, size);
	for_runtimes = false;
}

const struct harness locks_harness = {"locks", run, mutate};
const struct harness runtimes_harness = {"runtimes", run_runtimes, mutate};
