// Small string helpers, and words for people.
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool starts_with(const char *text, const char *prefix); // false for NULL text
const char *path_base(const char *path);

// Whether name matches one of the space-separated patterns, in which '*' stands for any text.
// False for a NULL name.
bool name_matches(const char *name, const char *patterns);

struct duration_text {
	char text[24];
};

// "850us", "12ms", "3.4s", "5m 07s", "3h 12m", "2d 4h"; "?" for NAN.
struct duration_text duration_text(double seconds);

static inline const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}
