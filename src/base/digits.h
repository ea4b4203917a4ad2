// Unsigned numbers to and from text, for the few places that handle them by the hundred thousand.
// There strtoull and printf, with their locales and bases, took a sixth of our own instructions.
#pragma once

#include <stdint.h>

enum { MAX_DIGITS = 20 };

// These skip spaces, and leave *at after the digits. They give 0 if there are none.
static inline uint64_t scan_decimal(const char **at)
{
	const char *next = *at;
	uint64_t number = 0;
	while (*next == ' ')
		next++;
	for (; *next >= '0' && *next <= '9'; next++)
		number = number * 10 + (uint64_t)(*next - '0');
	*at = next;
	return number;
}

// In lower case, with or without 0x.
static inline uint64_t scan_hex(const char **at)
{
	const char *next = *at;
	uint64_t number = 0;
	while (*next == ' ')
		next++;
	next += next[0] == '0' && next[1] == 'x' ? 2 : 0;
	for (; (*next >= '0' && *next <= '9') || (*next >= 'a' && *next <= 'f'); next++)
		number = number << 4 | (uint64_t)(*next <= '9' ? *next - '0' : *next - 'a' + 10);
	*at = next;
	return number;
}

// Writes the digits just before end, and returns where they start.
static inline char *prepend_decimal(char *end, uint64_t number)
{
	do
		*--end = (char)('0' + number % 10);
	while (number /= 10);
	return end;
}
