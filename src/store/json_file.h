// A JSON file as people really pass it on: with a BOM or CRLF line ends, in UTF-16, or quoted in
// the text of a ticket.
#pragma once

#include <jansson.h>

#include "base/error.h"

// A tree takes many times the size of its text, so there is never one of the whole file. In root,
// each object in a list is replaced by an integer, its place in the text. Other numbers are reals.
struct json_file {
	// Sees each of those objects as it goes by. Set by the caller.
	void (*visit)(void *context, const char *list, size_t index, json_t *object);
	void *context;

	json_t *root;
	char *text; // with a NUL after it
	size_t size;
};

// Reads fd to its end. An error's message follows the file's name: "is empty".
// Not thread-safe: it swaps jansson's allocator while it parses.
struct error *json_file_read(struct json_file *file, int fd);
json_t *json_file_object(const struct json_file *file, const json_t *place); // a new reference
void json_file_deinit(struct json_file *file);
