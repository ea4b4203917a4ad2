#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static void *checked(void *memory)
{
	if (!memory) {
		fputs("lockwatch: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *allocate(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *reallocate(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *copy_string(const char *text)
{
	return checked(strdup(text));
}

char *vformat_string(const char *format, va_list args)
{
	char *text;
	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *format_string(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text = vformat_string(format, args);
	va_end(args);
	return text;
}

// Grows the heap once, in huge pages: a fault for each small page costs more than filling it.
void memory_expect(size_t bytes)
{
	enum { HUGE_PAGE = 2 << 20, LARGEST_FROM_HEAP = 32 << 20 }; // glibc's limit
	if (bytes < HUGE_PAGE)
		return;
	mallopt(M_MMAP_THRESHOLD, LARGEST_FROM_HEAP);
	mallopt(M_TRIM_THRESHOLD, LARGEST_FROM_HEAP);
	bytes = bytes < LARGEST_FROM_HEAP - HUGE_PAGE ? bytes : LARGEST_FROM_HEAP - HUGE_PAGE;
	AUTO_FREE char *block = reallocate(NULL, bytes + HUGE_PAGE / 2, 1);
	char *start = block + (-(uintptr_t)block & (HUGE_PAGE - 1));
	madvise(start, bytes - HUGE_PAGE / 2, MADV_HUGEPAGE);
}
