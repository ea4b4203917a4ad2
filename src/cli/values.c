#include "cli/values.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

enum { YEAR_S = 365 * 24 * 3600, LONGEST_WORD = 32 };

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

bool parse_count(const char *text, unsigned long max, unsigned long *ret)
{
	text = skip_spaces(text);
	if (!isdigit((unsigned char)*text))
		return false;
	char *end;
	errno = 0;
	*ret = strtoul(text, &end, 10);
	return !errno && !*skip_spaces(end) && *ret >= 1 && *ret <= max;
}

// Digits and a point only: strtod() alone would take signs, "nan" and hex.
static bool take_decimal(const char **text, double *ret)
{
	size_t length = strspn(*text, ".0123456789");
	char *end;
	*ret = strtod(*text, &end);
	*text += length;
	return length && end == *text;
}

int find_word(const char *word, const char *const *spellings)
{
	AUTO_FREE char *plain = allocate(strlen(word) + 1, 1);
	for (char *end = plain; *word; word++)
		if (!strchr(" \t\r\n-_", *word))
			*end++ = (char)tolower((unsigned char)*word);
	for (int i = 0; spellings[i]; i++)
		if (name_matches(plain, spellings[i]))
			return i;
	return -1;
}

// Returns the unit's length in microseconds, or 0.
static double take_unit(const char **text)
{
	static const struct {
		const char *names;
		double us;
	} units[] = {
		{"us usec", 1},
		{"ms msec", 1e3},
		{"s sec secs second seconds", 1e6},
		{"m min mins minute minutes", 60e6},
		{"h hr hour hours", 3600e6},
		{"d day days", 86400e6},
	};
	char name[LONGEST_WORD] = "";
	for (size_t i = 0; i + 1 < sizeof(name) && isalpha((unsigned char)**text); i++)
		name[i] = (char)tolower((unsigned char)*(*text)++);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (name_matches(name, units[i].names))
			return units[i].us;
	return 0;
}

static bool take_time(const char *text, double *ret)
{
	*ret = 0;
	bool first = true;
	do {
		double number;
		if (!take_decimal(&text, &number))
			return false;
		text = skip_spaces(text);
		double unit_us = first && !*text ? 1e6 : take_unit(&text);
		if (unit_us == 0)
			return false;
		*ret += number * unit_us / 1e6;
		text = skip_spaces(text);
		first = false;
	} while (*text);
	return true;
}

struct error *parse_time(const char *text, double *ret)
{
	if (!take_time(skip_spaces(text), ret))
		return error_create(0, "'%s' is not a time; write it like 250ms, 1.5s or 5m", text);
	if (!(*ret <= YEAR_S))
		return error_create(0, "'%s' is too long; the limit is 365d", text);
	return NULL;
}

// Edits that turn a into b, where swapping two neighbours is one edit.
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = tolower((unsigned char)a[i - 1]) != b[j - 1];
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = MIN(best, cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
	const char *word = suggestion->word;
	bool abbreviates = strlen(word) >= 2 && starts_with(candidate, word);
	size_t distance = abbreviates ? 1 : edit_distance(word, candidate);
	size_t allowed = strlen(candidate) > 4 ? 2 : 1;
	if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
