// Names for generated code, from the /tmp/perf-PID.map that a JIT compiler writes.
#pragma once

#include "binary/ranges.h"
#include "model/snapshot.h"
#include "target/target.h"

// A zeroed one is ready for use.
struct perf_map {
	struct ranges ranges; // each value is an index of names, so a later line has a greater one
	VEC(const char *) names;
	struct arena arena;
	uint64_t inode;
	size_t consumed; // bytes, up to the end of a line
	char tail[128];	 // the last of those
	double next_read;
	bool missed;	     // some generated code got no name from the file as it is now
	const char *problem; // why the file is not used
};

const char *perf_map_name(struct perf_map *map, struct target *target, uint64_t address);
void perf_map_explain(const struct perf_map *map, const struct target *target,
		      struct snapshot *snapshot);
void perf_map_deinit(struct perf_map *map);
