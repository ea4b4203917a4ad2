// A sorted list of a table's slots, which is cheap to update when few of them move.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct rank {
	uint64_t by[3]; // ascending; the slot breaks ties
};

struct ranked {
	struct rank rank;
	size_t slot;
};

struct placing {
	struct rank rank;
	bool listed, moved;
};

// A zeroed order is empty.
struct order {
	VEC(struct ranked) sorted; // as of the last order_update()
	VEC(struct ranked) arrivals;
	VEC(struct placing) placings; // by slot
	VEC(size_t) moved;
};

void order_place(struct order *order, size_t slot, struct rank rank);
void order_remove(struct order *order, size_t slot);
bool order_update(struct order *order); // false if nothing has moved
void order_deinit(struct order *order);
