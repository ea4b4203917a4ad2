#include "base/vec.h"

void *vec_make_room(void *items, size_t count, size_t *capacity, size_t item_size)
{
	if (count < *capacity)
		return items;
	*capacity = *capacity ? *capacity * 2 : 4;
	return reallocate(items, *capacity, item_size);
}
