#include "store/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "base/digits.h"
#include "base/escape.h"

// For a few bytes, this is several times quicker than a call.
static void put_chars(FILE *out, const char *text)
{
	for (; *text; text++)
		putc_unlocked(*text, out);
}

static void put_key(struct json_writer *writer, const char *key)
{
	if (!writer->first)
		put_chars(writer->out, writer->indent ? "," : ", ");
	if (writer->indent)
		putc_unlocked('\n', writer->out);
	for (int i = 0; i < writer->indent; i++)
		putc_unlocked(' ', writer->out);
	writer->first = false;
	writer->indent = 0;
	if (key) {
		putc_unlocked('"', writer->out);
		put_chars(writer->out, key);
		put_chars(writer->out, "\": ");
	}
}

void break_line(struct json_writer *writer, int indent)
{
	writer->indent = indent;
}

void put_raw(struct json_writer *writer, const char *key, const char *json)
{
	put_key(writer, key);
	put_chars(writer->out, json);
}

void put_open(struct json_writer *writer, const char *key, const char *bracket)
{
	put_raw(writer, key, bracket);
	writer->first = true;
}

void put_close(struct json_writer *writer, const char *bracket)
{
	put_chars(writer->out, bracket);
	writer->first = false;
}

void put_text(struct json_writer *writer, const char *key, const char *text)
{
	put_key(writer, key);
	escape_json_write(writer->out, text);
}

void put_flag(struct json_writer *writer, const char *key, bool flag)
{
	put_raw(writer, key, flag ? "true" : "false");
}

void put_integer(struct json_writer *writer, const char *key, int number, int least)
{
	if (number >= least && number >= 0)
		put_count(writer, key, (uint64_t)number);
	else
		put_raw(writer, key, "null");
}

void put_count(struct json_writer *writer, const char *key, uint64_t number)
{
	char text[MAX_DIGITS + 1] = "";
	put_raw(writer, key, prepend_decimal(text + MAX_DIGITS, number));
}

void put_id(struct json_writer *writer, const char *key, pid_t id)
{
	put_integer(writer, key, id, 1);
}

void put_hex(struct json_writer *writer, const char *key, uint64_t number, bool known)
{
	put_key(writer, key);
	if (known)
		fprintf(writer->out, "\"0x%" PRIx64 "\"", number);
	else
		put_chars(writer->out, "null");
}

// In whole microseconds, so that the locale plays no part and a second saving changes nothing.
void put_seconds(struct json_writer *writer, const char *key, double seconds)
{
	if (!(seconds >= 0 && seconds < 1e12)) {
		put_raw(writer, key, "null");
		return;
	}
	enum { MILLION = 1000000 };
	uint64_t us = (uint64_t)llround(seconds * MILLION);
	char text[2 * MAX_DIGITS] = "", *end = text + sizeof(text) - 1;
	char *point = prepend_decimal(end, MILLION + us % MILLION);
	*point = '.';
	while (end[-1] == '0' && end - 2 != point)
		*--end = '\0';
	put_raw(writer, key, prepend_decimal(point, us / MILLION));
}
