// Typed growable arrays; utarray would lose the element type. A zeroed VEC is empty.
#pragma once

#include <stdlib.h>

#include "base/memory.h"

#define VEC(type)                       \
	struct {                        \
		__typeof__(type) *at;   \
		size_t count, capacity; \
	}

NEVER_NULL void *vec_grow(void *items, size_t *capacity, size_t item_size);

// Makes room for one more element. Pointers into the array may move.
NEVER_NULL static inline void *vec_make_room(void *items, size_t count, size_t *capacity,
					     size_t item_size)
{
	return count < *capacity ? items : vec_grow(items, capacity, item_size);
}

#define vec_push(vec, ...)                                                                         \
	((vec)->at = vec_make_room((vec)->at, (vec)->count, &(vec)->capacity, sizeof(*(vec)->at)), \
	 (void)((vec)->at[(vec)->count] = (__VA_ARGS__)), (void)(vec)->count++)

#define vec_reserve(vec, wanted)                                                        \
	((vec)->capacity < (wanted)                                                     \
		 ? (void)((vec)->at = reallocate((vec)->at, (vec)->capacity = (wanted), \
						 sizeof(*(vec)->at)))                   \
		 : (void)0)

#define vec_last(vec) (&(vec)->at[(vec)->count - 1])

#define vec_free(vec) \
	(free((vec)->at), (vec)->at = NULL, (void)((vec)->count = (vec)->capacity = 0))

#define vec_trim(vec)                    \
	((vec)->capacity = (vec)->count, \
	 (void)((vec)->at = reallocate((vec)->at, (vec)->count, sizeof(*(vec)->at))))
#define vec_sort(vec, compare) \
	((vec)->count > 1 ? qsort((vec)->at, (vec)->count, sizeof(*(vec)->at), compare) : (void)0)

// Declares item as a pointer to each element in turn. The body must not push to vec.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define vec_each(item, vec) \
	for (__auto_type item = (vec)->at; item && item < (vec)->at + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
