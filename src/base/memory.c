#include "base/memory.h"

#include <stdio.h>
#include <string.h>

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
