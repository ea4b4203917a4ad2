#include "model/missing_names.h"

#include <string.h>

#include "base/text.h"

enum { LONGEST_NAME = 24 };

bool is_about_missing_names(const char *warning)
{
	return starts_with(warning, MISSING_NAMES);
}

static char *module_of(const char *warning)
{
	const char *start = warning + strlen(MISSING_NAMES);
	bool unusable = starts_with(start, NAMES_UNUSABLE);
	AUTO_FREE char *path = copy_string(start + (unusable ? strlen(NAMES_UNUSABLE) : 0));
	char *end = strstr(path, unusable ? " (" : NAMES_STRIPPED);
	if (end)
		*end = '\0';
	const char *name = path_base(path);
	return format_string("%.*s%s", LONGEST_NAME, name,
			     strlen(name) > LONGEST_NAME ? "..." : "");
}

char *missing_names_line(const struct snapshot *snapshot, size_t most_modules)
{
	AUTO_FREE char *list = NULL;
	size_t count = 0;
	vec_each (warning, &snapshot->warnings) {
		if (!is_about_missing_names(*warning) || count++ >= most_modules)
			continue;
		AUTO_FREE char *module = module_of(*warning), *earlier = list;
		list = format_string("%s%s%s", earlier ?: "", earlier ? ", " : "", module);
	}
	if (!list)
		return NULL;
	return count > most_modules ? format_string("names are missing for %s and %zu more", list,
						    count - most_modules)
				    : format_string("names are missing for %s", list);
}
