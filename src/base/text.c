#include "base/text.h"

#include <stdio.h>
#include <string.h>

bool starts_with(const char *text, const char *prefix)
{
	return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static bool pattern_matches(const char *name, const char *pattern, const char *end)
{
	const char *after_star = NULL, *retry = NULL;
	while (*name) {
		if (pattern < end && *pattern == '*') {
			after_star = ++pattern;
			retry = name;
		} else if (pattern < end && *pattern == *name) {
			pattern++;
			name++;
		} else if (after_star) {
			pattern = after_star;
			name = ++retry;
		} else {
			return false;
		}
	}
	while (pattern < end && *pattern == '*')
		pattern++;
	return pattern == end;
}

bool name_matches(const char *name, const char *patterns)
{
	while (name && *patterns) {
		const char *end = strchrnul(patterns, ' ');
		if (pattern_matches(name, patterns, end))
			return true;
		patterns = *end ? end + 1 : end;
	}
	return false;
}

struct duration_text duration_text(double seconds)
{
	struct duration_text out = {"?"};
	if (!(seconds >= 0 && seconds < 1e12))
		return out;
	long long whole = (long long)seconds;
	if (seconds < 0.0009995)
		snprintf(out.text, sizeof(out.text), "%.0fus", seconds * 1e6);
	else if (seconds < 0.9995)
		snprintf(out.text, sizeof(out.text), "%.0fms", seconds * 1e3);
	else if (seconds < 60)
		snprintf(out.text, sizeof(out.text), "%.1fs", seconds);
	else if (seconds < 3600)
		snprintf(out.text, sizeof(out.text), "%dm %02ds", (int)whole / 60, (int)whole % 60);
	else if (seconds < 86400)
		snprintf(out.text, sizeof(out.text), "%dh %02dm", (int)whole / 3600,
			 (int)whole / 60 % 60);
	else
		snprintf(out.text, sizeof(out.text), "%dd %dh", (int)(whole / 86400),
			 (int)(whole / 3600 % 24));
	return out;
}
