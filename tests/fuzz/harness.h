// Each harness feeds one kind of untrusted input to lockwatch. libFuzzer drives them in `make
// fuzz`, and `make test` replays the inputs that once broke them.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "profile/profile.h"

// An input that is being changed in place.
struct mutation {
	uint8_t *data;
	size_t size, capacity;
	unsigned seed;
	size_t (*mutate_bytes)(uint8_t *data, size_t size, size_t capacity); // libFuzzer's own
};

struct harness {
	const char *name;
	void (*run)(const uint8_t *data, size_t size);
	// For a format that blind changes would rarely get through. False leaves it to them.
	bool (*mutate)(struct mutation *mutation);
};

extern const struct harness recording_harness, snapshot_harness, core_harness, proc_harness;
extern const struct harness perf_map_harness, elf_harness, locks_harness, unwind_harness;
extern const struct harness runtimes_harness;
extern const struct harness walk_harness;

// NULL if there is none. Keeps the harnesses from this machine's debug files and servers.
const struct harness *harness_prepare(const char *name);

#define MUST_HOLD(condition) ((condition) ? (void)0 : harness_fail(#condition, __FILE__, __LINE__))
_Noreturn void harness_fail(const char *condition, const char *file, int line);

size_t mutation_pick(struct mutation *mutation, size_t choices);
// Moves nothing, for a format that is full of offsets.
bool mutate_in_place(struct mutation *mutation);

// A file in memory with those contents.
struct memory_file {
	int fd;
	char path[32];
};

struct memory_file memory_file_create(const void *data, size_t size);
void memory_file_deinit(struct memory_file *file);
#define AUTO_FILE CLEANUP(memory_file_deinit) struct memory_file

// render.c: every way to show one, with a check of what each promises.
void render_snapshot(const struct snapshot *snapshot);
void render_views(struct snapshot *snapshot);
struct builds;
struct tracks;
void render_profile(const struct profile *profile, const struct builds *builds, unsigned variant);
void render_tracks(const struct profile *profile, const struct tracks *tracks);
void render_new_findings(struct snapshot *snapshot, unsigned variant);
