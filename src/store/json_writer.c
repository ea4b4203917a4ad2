#include "store/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"

static void put_key(struct json_writer *writer, const char *key)
{
	if (!writer->first)
		fputs_unlocked(writer->indent ? "," : ", ", writer->out);
	if (writer->indent)
		putc_unlocked('\n', writer->out);
	for (int i = 0; i < writer->indent; i++)
		putc_unlocked(' ', writer->out);
	writer->first = false;
	writer->indent = 0;
	if (key) {
		putc_unlocked('"', writer->out);
		fputs_unlocked(key, writer->out);
		fputs_unlocked("\": ", writer->out);
	}
}

void break_line(struct json_writer *writer, int indent)
{
	writer->indent = indent;
}

void put_raw(struct json_writer *writer, const char *key, const char *json)
{
	put_key(writer, key);
	fputs_unlocked(json, writer->out);
}

void put_open(struct json_writer *writer, const char *key, const char *bracket)
{
	put_raw(writer, key, bracket);
	writer->first = true;
}

void put_close(struct json_writer *writer, const char *bracket)
{
	fputs_unlocked(bracket, writer->out);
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
	put_key(writer, key);
	if (number >= least)
		fprintf(writer->out, "%d", number);
	else
		fputs_unlocked("null", writer->out);
}

void put_count(struct json_writer *writer, const char *key, uint64_t number)
{
	put_key(writer, key);
	fprintf(writer->out, "%" PRIu64, number);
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
		fputs_unlocked("null", writer->out);
}

// In whole microseconds, so that the locale plays no part and a second saving changes nothing.
void put_seconds(struct json_writer *writer, const char *key, double seconds)
{
	if (!(seconds >= 0 && seconds < 1e12)) {
		put_raw(writer, key, "null");
		return;
	}
	long long us = llround(seconds * 1e6);
	char text[32];
	int length = snprintf(text, sizeof(text), "%lld.%06lld", us / 1000000, us % 1000000);
	while (text[length - 1] == '0' && text[length - 2] != '.')
		text[--length] = '\0';
	put_raw(writer, key, text);
}
