// Address ranges, which may overlap, searched by address.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct range {
	uint64_t start, end;
	uint64_t value;
	uint64_t reach; // the greatest end of this range and those before it
};

struct ranges {
	VEC(struct range) all;
};

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint64_t value);
void ranges_sort(struct ranges *ranges); // after adding, before searching
void ranges_deinit(struct ranges *ranges);

// The ranges that cover address: the latest start first, and of equal starts the last added.
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
const struct range *ranges_next(const struct ranges *ranges, const struct range *previous,
				uint64_t address);
