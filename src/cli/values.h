// Values as people type them.
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool parse_count(const char *text, unsigned long max, unsigned long *ret); // decimal, 1 to max

// "250ms", "10s", "5m", "1m30s" or a bare number of seconds; at most a year.
struct error *parse_time(const char *text, double *ret);

// The index of the entry that spells word, or -1. Case, spaces, '-' and '_' do not matter. Each
// entry is a list of plain lower-case spellings, and the last is NULL.
int find_word(const char *word, const char *const *spellings);

// Keeps the candidate that a mistyped word is closest to. Set word, and zero the rest.
struct suggestion {
	const char *word;
	const char *best; // NULL while none is close
	size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
