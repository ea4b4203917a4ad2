// Streams JSON, for documents whose tree would take many times their size.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct json_writer {
	FILE *out;
	bool first; // nothing has been written in the innermost list or object
	int indent; // if not 0, the next value starts a line
};

void break_line(struct json_writer *writer, int indent);

// The key is NULL in a list.
void put_raw(struct json_writer *writer, const char *key, const char *json);
void put_open(struct json_writer *writer, const char *key, const char *bracket);
void put_close(struct json_writer *writer, const char *bracket);
void put_text(struct json_writer *writer, const char *key, const char *text);
void put_flag(struct json_writer *writer, const char *key, bool flag);
void put_count(struct json_writer *writer, const char *key, uint64_t number);
// These write null for what the model takes as unknown: below least, 0, or NAN.
void put_integer(struct json_writer *writer, const char *key, int number, int least);
void put_id(struct json_writer *writer, const char *key, pid_t id);
void put_hex(struct json_writer *writer, const char *key, uint64_t number, bool known);
void put_seconds(struct json_writer *writer, const char *key, double seconds);
