#include "symbols/rewording.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/intern.h"

enum { MAX_LABEL = 300 };

struct replacement {
	UT_hash_handle hh;
	const char *label, *name; // interned
};

static struct replacement *find(const struct rewording *rewording, const char *label, size_t length)
{
	struct replacement *found;
	HASH_FIND(hh, rewording->replacements, label, (unsigned)length, found);
	return found;
}

void rewording_add(struct rewording *rewording, const char *label, const char *name)
{
	struct replacement *known = find(rewording, label, strlen(label));
	if (known) {
		if (strcmp(known->name, name) != 0)
			known->name = known->label;
		return;
	}
	known = allocate(1, sizeof(*known));
	known->label = intern(label);
	known->name = intern(name);
	HASH_ADD_KEYPTR(hh, rewording->replacements, known->label, (unsigned)strlen(label), known);
}

// The longest label that starts a word at or after from, and stops at end.
static const struct replacement *ending_at(const struct rewording *rewording, const char *from,
					   const char *end)
{
	for (const char *start = end - from > MAX_LABEL ? end - MAX_LABEL : from; start < end;
	     start++) {
		if (start != from && !strchr(" (", start[-1]))
			continue;
		const struct replacement *found = find(rewording, start, (size_t)(end - start));
		if (found)
			return found;
	}
	return NULL;
}

const char *reword(const struct rewording *rewording, struct arena *arena, const char *text)
{
	AUTO_FREE char *result = NULL;
	size_t size;
	FILE *out = text && strstr(text, "0x") ? open_memstream(&result, &size) : NULL;
	if (!out)
		return text;
	const char *rest = text;
	for (const char *end = text; (end = strstr(end, "0x"));) {
		end += 2 + strspn(end + 2, "0123456789abcdef");
		const struct replacement *found = ending_at(rewording, rest, end);
		if (!found)
			continue;
		fwrite(rest, 1, (size_t)(end - rest) - strlen(found->label), out);
		fputs(found->name, out);
		rest = end;
	}
	fputs(rest, out);
	return fclose(out) == 0 ? arena_copy(arena, result) : text;
}

void rewording_deinit(struct rewording *rewording)
{
	hash_destroy(rewording->replacements, free);
}
