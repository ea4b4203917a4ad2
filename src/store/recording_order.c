#include "store/recording_order.h"

#include <string.h>

static void move(struct order *order, size_t slot, bool listed, struct rank rank)
{
	while (order->placings.count <= slot)
		vec_push(&order->placings, (struct placing){0});
	struct placing *placing = &order->placings.at[slot];
	if (placing->listed == listed && memcmp(&placing->rank, &rank, sizeof(rank)) == 0)
		return;
	if (!placing->moved)
		vec_push(&order->moved, slot);
	*placing = (struct placing){rank, listed, true};
}

void order_place(struct order *order, size_t slot, struct rank rank)
{
	move(order, slot, true, rank);
}

void order_remove(struct order *order, size_t slot)
{
	move(order, slot, false, (struct rank){0});
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	for (size_t i = 0; i < ARRAY_SIZE(a->rank.by); i++)
		if (a->rank.by[i] != b->rank.by[i])
			return COMPARE(a->rank.by[i], b->rank.by[i]);
	return COMPARE(a->slot, b->slot);
}

bool order_update(struct order *order)
{
	if (!order->moved.count)
		return false;
	size_t kept = 0;
	vec_each (item, &order->sorted)
		if (!order->placings.at[item->slot].moved)
			order->sorted.at[kept++] = *item;
	order->sorted.count = kept;
	order->arrivals.count = 0;
	vec_each (slot, &order->moved) {
		struct placing *placing = &order->placings.at[*slot];
		placing->moved = false;
		if (!placing->listed)
			continue;
		vec_push(&order->arrivals, (struct ranked){placing->rank, *slot});
		vec_push(&order->sorted, (struct ranked){0});
	}
	order->moved.count = 0;
	vec_sort(&order->arrivals, compare_ranked);

	// Merge from the back, into the room just made.
	struct ranked *sorted = order->sorted.at;
	for (size_t left = order->arrivals.count; left > 0; left--) {
		const struct ranked *arrival = &order->arrivals.at[left - 1];
		for (; kept && compare_ranked(&sorted[kept - 1], arrival) > 0; kept--)
			sorted[kept - 1 + left] = sorted[kept - 1];
		sorted[kept + left - 1] = *arrival;
	}
	return true;
}

void order_deinit(struct order *order)
{
	vec_free(&order->sorted);
	vec_free(&order->arrivals);
	vec_free(&order->placings);
	vec_free(&order->moved);
}
