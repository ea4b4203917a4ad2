#include "store/json_file.h"

#include <byteswap.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistr.h>

#include "base/packing.h"
#include "base/text.h"

#define MIB ((size_t)1 << 20)

enum { FOREIGN_LIMIT_MIB = 256, TREE_LIMIT_MIB = 2048 };
// Beyond the first few, objects must be as long on average as ours, which keeps what is built from
// them in proportion to the file.
enum { FEW_OBJECTS = 4 << 20, BYTES_PER_OBJECT = 128 };

// In any order of keys, a snapshot soon has this one.
static bool could_be_ours(const struct json_file *file)
{
	return memmem(file->text, file->size, "\"pid\"", 5) ||
	       memmem(file->text, file->size, "\"\0p\0i\0d\0\"", 9);
}

static struct error *read_all(struct json_file *file, int fd)
{
	size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
	struct stat status;
	size_t stated = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
	for (size_t capacity = 0; MAX(stated, file->size) <= limit;) {
		if (file->size == capacity) {
			if (capacity == FOREIGN_LIMIT_MIB * MIB && !could_be_ours(file))
				return error_create(EFBIG,
						    "has no snapshot within the limit of %d MiB",
						    FOREIGN_LIMIT_MIB);
			capacity = MIN(MAX(2 * capacity, MIB / 16), limit + 1);
			file->text = reallocate(file->text, capacity + 1, 1);
		}
		ssize_t got = TEMP_FAILURE_RETRY(
			read(fd, file->text + file->size, capacity - file->size));
		if (got < 0)
			return error_create(errno, "cannot be read: %s", strerror(errno));
		file->size += (size_t)got;
		file->text[file->size] = '\0';
		if (got == 0)
			return NULL;
	}
	return error_create(ENOMEM,
			    "is larger than the limit of %zu MiB, half of this machine's memory",
			    limit / MIB);
}

// JSON starts with an ASCII character, so a NUL beside it gives UTF-16 away even without a BOM.
// Not iconv(), which loads modules that a static build or a small container lacks.
static struct error *convert_utf16(struct json_file *file)
{
	uint16_t *units = (void *)file->text, first = file->size < 2 ? 0 : *units;
	bool swapped = first == 0xfffe || (first & 0xff) == 0;
	if (!first || (!swapped && first != 0xfeff && first > 0xff))
		return NULL;
	size_t count = file->size / 2;
	for (size_t i = 0; swapped && i < count; i++)
		units[i] = bswap_16(units[i]);
	uint8_t *text = u16_to_u8(units, count, NULL, &file->size);
	if (!text)
		return error_create(errno, "cannot be read as UTF-16: %s", strerror(errno));
	free(file->text);
	file->text = reallocate(text, file->size + 1, 1);
	file->text[file->size] = '\0';
	return NULL;
}

// A file of "[],[],..." takes forty times its size as a tree, so the tree has a limit too.
static size_t tree_bytes;

static void *allocate_within_limit(size_t size)
{
	void *block = tree_bytes + size > TREE_LIMIT_MIB * MIB ? NULL : malloc(size);
	// A refusal counts for good, however much is then freed.
	tree_bytes += block ? malloc_usable_size(block) + sizeof(size_t) : MIB * TREE_LIMIT_MIB * 2;
	return block;
}

static void free_within_limit(void *block)
{
	tree_bytes -= malloc_usable_size(block) + sizeof(size_t);
	free(block);
}

// What tickets and mail put between tokens: a no-break space, or the '>' of a quotation.
static size_t blank_length(const char *at)
{
	return starts_with(at, "\xc2\xa0") ? 2 : *at && strchr(" \t\r\n>", *at);
}

static const char *skip_blanks(const char *at)
{
	while (blank_length(at))
		at += blank_length(at);
	return at;
}

// The brace before the first key. Jira's {code} has none.
static const char *find_object(const char *text)
{
	while ((text = strchr(text, '{')) && *skip_blanks(text + 1) != '"')
		text++;
	return text;
}

// Tells one of our files from other JSON in a ticket, and from the tail of one of ours.
static bool has_format(const char *object)
{
	return strstr(object, "\"format\"");
}

// Blanks out all that precedes the object and is not JSON within it. Line numbers stay the same.
// Returns how many objects follow.
static size_t blank_out(char *text, const char *object)
{
	size_t objects = 0;
	for (; text < object; text++)
		*text = *text == '\n' ? '\n' : ' ';
	for (bool quoted = false; *text; text++) {
		if (*text == '"')
			quoted = !quoted;
		else if (quoted)
			text += *text == '\\' && text[1];
		else if (*text == '>' || *text == '\xc2')
			memset(text, ' ', blank_length(text));
		else
			objects += *text == '{';
	}
	return objects;
}

// After the first error, it takes nothing.
struct parser {
	struct json_file *file;
	const char *start, *at, *end;
	struct error *error;
};

static struct error *too_complex(void)
{
	return error_create(EFBIG, "needs more than the limit of %d MiB of memory", TREE_LIMIT_MIB);
}

static void fail(struct parser *parser, enum json_error_code code, const char *detail)
{
	if (parser->error)
		return;
	size_t line = 1, column = 0;
	for (const char *at = parser->start; at < parser->at; at++) {
		line += *at == '\n';
		column = *at == '\n' ? 0 : column + ((*at & 0xc0) != 0x80);
	}
	if (code == json_error_premature_end_of_input)
		parser->error = error_create(0, "is cut short at line %zu", line);
	else if (code == json_error_invalid_utf8)
		parser->error = error_create(0, "is not UTF-8 or UTF-16 at line %zu", line);
	else if (code == json_error_null_character)
		parser->error = error_create(0, "has a NUL in a string at line %zu", line);
	else if (code == json_error_end_of_input_expected)
		parser->error = error_create(0, "is damaged at line %zu: %s", line, detail);
	else
		parser->error = error_create(0, "is damaged at line %zu, column %zu: %s", line,
					     column, detail);
}

static bool take(struct parser *parser, char mark)
{
	parser->at += strspn(parser->at, " \t\r\n");
	bool found = !parser->error && *parser->at == mark;
	parser->at += found;
	return found;
}

static void expect(struct parser *parser, char mark)
{
	if (take(parser, mark))
		return;
	AUTO_FREE char *text = format_string("'%c' expected", mark);
	bool cut = parser->at == parser->end;
	parser->at += !cut;
	fail(parser, cut ? json_error_premature_end_of_input : json_error_invalid_syntax, text);
}

static json_t *load(const char *at, const char *end, json_error_t *problem)
{
	return json_loadb(at, MIN((size_t)(end - at), INT_MAX),
			  JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK |
				  JSON_DECODE_INT_AS_REAL,
			  problem);
}

static json_t *take_value(struct parser *parser)
{
	if (parser->error)
		return NULL;
	json_error_t problem = {0};
	json_t *value = load(parser->at, parser->end, &problem);
	parser->at += problem.position;
	if (tree_bytes > TREE_LIMIT_MIB * MIB)
		parser->error = too_complex();
	else if (!value)
		fail(parser, json_error_code(&problem), problem.text);
	return value;
}

static json_t *take_list(struct parser *parser, const char *key)
{
	struct json_file *file = parser->file;
	json_t *list = json_array();
	if (take(parser, ']'))
		return list;
	do {
		json_int_t place = parser->at - file->text;
		json_t *item = take_value(parser);
		if (json_is_object(item)) {
			file->visit(file->context, key, json_array_size(list), item);
			json_decref(item);
			item = json_integer(place);
		}
		json_array_append_new(list, item);
	} while (take(parser, ','));
	expect(parser, ']');
	return list;
}

static void take_member(struct parser *parser)
{
	json_t *root = parser->file->root;
	json_auto_t *name = take_value(parser);
	const char *key = json_string_value(name);
	if (!key || json_object_get(root, key)) {
		fail(parser, json_error_invalid_syntax,
		     key ? "duplicate object key" : "string expected");
		return;
	}
	expect(parser, ':');
	json_object_set_new(root, key,
			    take(parser, '[') ? take_list(parser, key) : take_value(parser));
}

static struct error *parse(struct json_file *file, const char *text)
{
	struct parser parser = {file, text, text, file->text + file->size, NULL};
	tree_bytes = 0;
	json_set_alloc_funcs(allocate_within_limit, free_within_limit);
	file->root = json_object();
	expect(&parser, '{');
	if (!take(&parser, '}')) {
		do
			take_member(&parser);
		while (take(&parser, ','));
		expect(&parser, '}');
	}
	json_set_alloc_funcs(malloc, free);
	if (!parser.error && tree_bytes > TREE_LIMIT_MIB * MIB)
		return too_complex();
	parser.at = find_object(parser.at);
	if (parser.at && has_format(parser.at))
		fail(&parser, json_error_end_of_input_expected,
		     "a second object follows the first");
	return parser.error;
}

static struct error *parse_file(struct json_file *file)
{
	if (starts_with(file->text, "\177ELF"))
		return error_create(0, "is a program or a core file, not JSON");
	const struct packing *packing = packing_of(file->text, file->size);
	if (packing)
		return error_create(0, "%s", packing->advice);

	char *text = file->text, *end = text + file->size;
	while (starts_with(text, "\xef\xbb\xbf"))
		text += 3;
	const char *first = skip_blanks(text);
	if (first == end)
		return error_create(0, "is empty");
	// A code fence, a prompt or a whole ticket may surround it.
	const char *object = find_object(text);
	if (object != first && !(object && has_format(object)))
		object = *first == '{' ? text : NULL;
	if (!object)
		return error_create(0, "is not a JSON object");
	if (blank_out(text, object) > FEW_OBJECTS + file->size / BYTES_PER_OBJECT)
		return too_complex();
	return parse(file, text);
}

struct error *json_file_read(struct json_file *file, int fd)
{
	return read_all(file, fd) ?: convert_utf16(file) ?: parse_file(file);
}

json_t *json_file_object(const struct json_file *file, const json_t *place)
{
	return load(file->text + json_integer_value(place), file->text + file->size, NULL);
}

void json_file_deinit(struct json_file *file)
{
	json_decref(file->root);
	free(file->text);
}
