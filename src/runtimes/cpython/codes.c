#include "runtimes/cpython/codes.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"

enum { LARGEST_TABLE = 1 << 20, MOST_NAMES = 4096 };

// "threading.py" or "concurrent/futures/_base.py"; "importlib._bootstrap>" for a frozen module.
static const char *within_library(const struct python *python, const char *file)
{
	char directory[32];
	if (starts_with(file, "<frozen "))
		return file + strlen("<frozen ");
	snprintf(directory, sizeof(directory), "/python3.%d%s/", python->layout.minor,
		 python->layout.free_threaded ? "t" : "");
	const char *rest = NULL;
	for (const char *at = file; (at = strstr(at, directory)); at++)
		if (at - file >= 3 && (starts_with(at - 3, "lib/") || starts_with(at - 3, "b64/")))
			rest = at + strlen(directory);
	return name_matches(rest, "site-packages/* dist-packages/*") ? NULL : rest;
}

static void find_lock_calls(struct python *python, struct python_code *code)
{
	vec_each (string, &code->names) {
		struct text name = string_at(python, *string);
		if (name_matches(name.text, "acquire acquire_lock")) {
			code->calls |= CALLS_ACQUIRE;
			code->acquire = code->acquire ?: *string;
		} else if (name_matches(name.text, "release release_lock")) {
			code->calls |= code->calls ? CALLS_RELEASE : CALLS_RELEASE | RELEASES_FIRST;
			code->release = code->release ?: *string;
		}
	}
}

static void decode(struct python *python, const struct excerpt *head, struct python_code *code)
{
	uint64_t units = python->layout.minor >= 11
				 ? excerpt_field(python, head, OBJECT_BODY)
				 : field_at(python, excerpt_field(python, head, CODE_BYTECODE),
					    OBJECT_BODY) /
					   2;
	uint64_t locals =
		field_at(python, excerpt_field(python, head, CODE_LOCAL_NAMES), OBJECT_BODY);
	bytecode_decode(python, code->bytecode, units, (uint32_t)locals, &code->ops);
}

static void fill(struct python *python, const struct excerpt *head, struct python_code *code)
{
	code->name = intern(string_at(python, code->key.name).text);
	code->file = intern(string_at(python, code->key.file).text);
	code->library = within_library(python, code->file);
	code->is_shim = code->key.name == code->key.file;
	code->stack_size = (uint32_t)excerpt_field(python, head, CODE_STACK_SIZE);
	bytes_of(python, code->key.lines, LARGEST_TABLE, &code->lines);
	items_of(python, excerpt_field(python, head, CODE_NAMES), MOST_NAMES, &code->names);
	find_lock_calls(python, code);
	for (enum field names = CODE_LOCAL_NAMES; names <= CODE_FREE_NAMES; names++)
		if (offset_of(python, names))
			items_of(python, excerpt_field(python, head, names), MOST_NAMES,
				 &code->local_names);
	if (offset_of(python, CODE_HANDLERS)) {
		bytes_of(python, excerpt_field(python, head, CODE_HANDLERS), LARGEST_TABLE,
			 &code->handlers);
		code->bytecode = code->key.address + offset_of(python, CODE_BYTECODE);
	} else {
		code->bytecode =
			excerpt_field(python, head, CODE_BYTECODE) + offset_of(python, BYTES_TEXT);
	}
	if (!code->library && code->acquire && code->release)
		decode(python, head, code);
}

const struct python_code *code_at(struct python *python, uint64_t address)
{
	struct excerpt head;
	if (!excerpt_read(python, address, &head) ||
	    type_at(python, excerpt_field(python, &head, OBJECT_TYPE))->shape != SHAPE_CODE)
		return NULL;
	struct code_key key = {address, excerpt_field(python, &head, CODE_NAME),
			       excerpt_field(python, &head, CODE_FILE),
			       excerpt_field(python, &head, CODE_LINES),
			       (int32_t)excerpt_field(python, &head, CODE_FIRST_LINE)};
	struct python_code *code;
	HASH_FIND(hh, python->codes, &key, sizeof(key), code);
	if (!code) {
		code = allocate(1, sizeof(*code));
		code->key = key;
		fill(python, &head, code);
		HASH_ADD(hh, python->codes, key, sizeof(key), code);
	}
	return *code->name ? code : NULL;
}

static void destroy(struct python_code *code)
{
	vec_free(&code->lines);
	vec_free(&code->handlers);
	vec_free(&code->ops);
	vec_free(&code->names);
	vec_free(&code->local_names);
	free(code);
}

void codes_forget(struct python *python)
{
	hash_destroy(python->codes, destroy);
}

// Up to 3.10: pairs of a step in bytes and a step in lines. In 3.9 the bytes come before the line.
static int64_t line_from_pairs(const struct python_code *code, int64_t offset, bool bytes_first)
{
	enum { NO_LINE = -128 };
	int64_t line = code->key.first_line, end = 0;
	for (size_t at = 0; at + 1 < code->lines.count; at += 2) {
		int8_t step = (int8_t)code->lines.at[at + 1];
		bool has_line = bytes_first || step != NO_LINE;
		end += code->lines.at[at];
		if (end > offset && bytes_first)
			break;
		line += has_line ? step : 0;
		if (end > offset)
			return has_line ? line : 0;
	}
	return line;
}

// Six bits to a byte, and a seventh that says whether more follow.
enum { PAYLOAD = 63, MORE = 64, STARTS_ENTRY = 128, LONGEST_NUMBER = 5 };

static int64_t line_step(const byte_list *table, size_t at)
{
	uint64_t value = 0;
	for (size_t i = 0; i < LONGEST_NUMBER && at + i < table->count; i++) {
		value |= (uint64_t)(table->at[at + i] & PAYLOAD) << 6 * i;
		if (!(table->at[at + i] & MORE))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

static int64_t line_from_locations(const struct python_code *code, int64_t instruction)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
	int64_t line = code->key.first_line, end = 0;
	for (size_t at = 0; at < code->lines.count; at++) {
		uint8_t first = code->lines.at[at], form = first >> 3 & 15;
		if (!(first & STARTS_ENTRY))
			continue;
		if (form >= SAME_LINE && form != NO_LOCATION)
			line += form < NO_COLUMNS ? form - SAME_LINE
						  : line_step(&code->lines, at + 1);
		end += (first & 7) + 1;
		if (end > instruction)
			return form == NO_LOCATION ? 0 : line;
	}
	return 0;
}

int code_line(const struct python *python, const struct python_code *code, int64_t instruction)
{
	int minor = python->layout.minor;
	int64_t line = instruction < 0 ? code->key.first_line
		       : minor >= 11   ? line_from_locations(code, instruction)
				       : line_from_pairs(code, 2 * instruction, minor == 9);
	return line > 0 && line <= INT_MAX ? (int)line : 0;
}

static int64_t next_number(const byte_list *table, size_t *at)
{
	int64_t value = 0;
	for (size_t i = 0; i < LONGEST_NUMBER && *at < table->count; i++) {
		uint8_t byte = table->at[(*at)++];
		value = value << 6 | (byte & PAYLOAD);
		if (!(byte & MORE))
			break;
	}
	return value;
}

uint32_t code_handler_depth(const struct python_code *code, int64_t instruction)
{
	for (size_t at = 0; at < code->handlers.count;) {
		int64_t start = next_number(&code->handlers, &at);
		int64_t size = next_number(&code->handlers, &at);
		next_number(&code->handlers, &at); // the handler itself
		int64_t depth = next_number(&code->handlers, &at) >> 1;
		if (instruction >= start && instruction < start + size)
			return (uint32_t)depth;
	}
	return 0;
}

bool code_uses(const struct python_code *code, uint64_t name)
{
	vec_each (used, &code->names)
		if (*used == name)
			return true;
	return false;
}
