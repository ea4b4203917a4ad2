#include "store/recording_order.h"

void order_place(struct order *order, size_t slot, bool listed, const order_rank rank)
{
	while (order->placings.count <= slot)
		vec_push(&order->placings, (struct placing){0});
	struct placing *placing = &order->placings.at[slot];
	if (placing->listed == listed && placing->rank[0] == rank[0] &&
	    placing->rank[1] == rank[1] && placing->rank[2] == rank[2])
		return;
	if (!placing->moved)
		vec_push(&order->moved, slot);
	*placing = (struct placing){{rank[0], rank[1], rank[2]}, listed, true};
}

static int compare_slots(const void *left, const void *right, void *placings)
{
	const struct placing *a = (struct placing *)placings + *(const size_t *)left;
	const struct placing *b = (struct placing *)placings + *(const size_t *)right;
	for (size_t i = 0; i < ARRAY_SIZE(a->rank); i++)
		if (a->rank[i] != b->rank[i])
			return COMPARE(a->rank[i], b->rank[i]);
	return COMPARE(a, b);
}

bool order_update(struct order *order)
{
	if (!order->moved.count)
		return false;
	struct placing *placings = order->placings.at;
	size_t kept = 0, arriving = 0, *arrivals = order->moved.at;
	vec_each (slot, &order->sorted)
		if (!placings[*slot].moved)
			order->sorted.at[kept++] = *slot;
	order->sorted.count = kept;
	vec_each (slot, &order->moved) {
		placings[*slot].moved = false;
		if (placings[*slot].listed) {
			arrivals[arriving++] = *slot;
			vec_push(&order->sorted, 0);
		}
	}
	order->moved.count = 0;
	qsort_r(arrivals, arriving, sizeof(*arrivals), compare_slots, placings);

	// Merge from the back, into the room just made.
	for (size_t *sorted = order->sorted.at; arriving > 0; arriving--) {
		const size_t *arrival = &arrivals[arriving - 1];
		for (; kept && compare_slots(&sorted[kept - 1], arrival, placings) > 0; kept--)
			sorted[kept - 1 + arriving] = sorted[kept - 1];
		sorted[kept + arriving - 1] = *arrival;
	}
	return true;
}

void order_deinit(struct order *order)
{
	vec_free(&order->sorted);
	vec_free(&order->placings);
	vec_free(&order->moved);
}
