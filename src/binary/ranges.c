#include "binary/ranges.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint64_t value)
{
	if (start + size > start)
		vec_push(&ranges->all, (struct range){start, start + size, value, 0});
}

static void sort_by_digit(const struct range *from, struct range *to, size_t count, unsigned shift)
{
	size_t place[DIGITS + 1] = {0};
	for (size_t i = 0; i < count; i++)
		place[(from[i].start >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		place[digit] += place[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[place[(from[i].start >> shift) % DIGITS]++] = from[i];
}

// A radix sort: it is stable, and a large program has half a million symbols.
void ranges_sort(struct ranges *ranges)
{
	size_t count = ranges->all.count;
	if (count == 0)
		return;
	uint64_t differing = 0;
	vec_each (range, &ranges->all)
		differing |= range->start ^ ranges->all.at[0].start;

	struct range *spare = allocate(count, sizeof(*spare));
	for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
		struct range *sorted = spare;
		sort_by_digit(ranges->all.at, sorted, count, shift);
		spare = ranges->all.at;
		ranges->all.at = sorted;
		ranges->all.capacity = count;
	}
	free(spare);

	uint64_t reach = 0;
	vec_each (range, &ranges->all) {
		if (range->end > reach)
			reach = range->end;
		range->reach = reach;
	}
}

void ranges_deinit(struct ranges *ranges)
{
	vec_free(&ranges->all);
}

static const struct range *find_before(const struct ranges *ranges, size_t index, uint64_t address)
{
	while (index-- > 0 && ranges->all.at[index].reach > address)
		if (ranges->all.at[index].end > address)
			return &ranges->all.at[index];
	return NULL;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
	size_t low = 0, high = ranges->all.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ranges->all.at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return find_before(ranges, low, address);
}

const struct range *ranges_next(const struct ranges *ranges, const struct range *previous,
				uint64_t address)
{
	return find_before(ranges, (size_t)(previous - ranges->all.at), address);
}
