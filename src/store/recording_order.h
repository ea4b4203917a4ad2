// A sorted list of a table's slots, which is cheap to update when few of them move.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

typedef uint64_t order_rank[3]; // ascending; the slot breaks ties

struct placing {
	order_rank rank;
	bool listed, moved;
};

// A zeroed order is empty.
struct order {
	VEC(size_t) sorted, moved;    // as of the last order_update(), and since
	VEC(struct placing) placings; // by slot
};

void order_place(struct order *order, size_t slot, bool listed, const order_rank rank);
bool order_update(struct order *order); // false if nothing has moved
void order_deinit(struct order *order);
