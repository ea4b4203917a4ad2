#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t item_size)
{
	*capacity = *capacity ? *capacity * 2 : 4;
	return reallocate(items, *capacity, item_size);
}
