// Allocation that cannot fail, and scope guards.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define NEVER_NULL __attribute__((returns_nonnull))

// These abort when memory runs out. The kernel releases any stopped thread as we die.
NEVER_NULL void *allocate(size_t count, size_t size); // zeroed
NEVER_NULL void *reallocate(void *old, size_t count, size_t size);
NEVER_NULL char *copy_string(const char *text);
NEVER_NULL char *vformat_string(const char *format, va_list args) PRINTF_LIKE(1, 0);
NEVER_NULL char *format_string(const char *format, ...) PRINTF_LIKE(1, 2);

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_descriptor(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

#define CLEANUP(function) __attribute__((cleanup(function), unused))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_descriptor)
