#include "store/json_file.h"

#include <byteswap.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistr.h>

#include "base/text.h"

#define MIB ((size_t)1 << 20)

struct bytes {
	char *at; // with a NUL after the last
	size_t size;
};

static struct error *too_large(void)
{
	return error_create(EFBIG, "is larger than the limit of %d MiB", JSON_FILE_LIMIT_MIB);
}

static struct error *read_all(int fd, struct bytes *bytes)
{
	const size_t limit = JSON_FILE_LIMIT_MIB * MIB;
	struct stat status;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > (off_t)limit)
		return too_large();
	for (size_t capacity = 0;;) {
		if (bytes->size == capacity) {
			capacity = capacity < limit / 2 ? capacity * 2 + 65536 : limit + 1;
			bytes->at = reallocate(bytes->at, capacity + 1, 1);
		}
		ssize_t got = TEMP_FAILURE_RETRY(
			read(fd, bytes->at + bytes->size, capacity - bytes->size));
		if (got < 0)
			return error_create(errno, "cannot be read: %s", strerror(errno));
		bytes->size += (size_t)got;
		bytes->at[bytes->size] = '\0';
		if (bytes->size > limit)
			return too_large();
		if (got == 0)
			return NULL;
	}
}

// JSON starts with an ASCII character, so a NUL beside it gives UTF-16 away even without a BOM.
// Not iconv(), which loads modules that a static build or a small container lacks.
static struct error *convert_utf16(struct bytes *bytes)
{
	uint16_t *units = (void *)bytes->at, first = bytes->size < 2 ? 0 : *units;
	bool swapped = first == 0xfffe || (first & 0xff) == 0;
	if (!first || (!swapped && first != 0xfeff && first > 0xff))
		return NULL;
	size_t count = bytes->size / 2;
	for (size_t i = 0; swapped && i < count; i++)
		units[i] = bswap_16(units[i]);
	uint8_t *text = u16_to_u8(units, count, NULL, &bytes->size);
	if (!text)
		return error_create(errno, "cannot be read as UTF-16: %s", strerror(errno));
	free(bytes->at);
	bytes->at = reallocate(text, bytes->size + 1, 1);
	bytes->at[bytes->size] = '\0';
	return NULL;
}

// A file of "[],[],..." takes forty times its size as a tree, so the tree has a limit too.
static size_t tree_bytes;

static void *allocate_within_limit(size_t size)
{
	tree_bytes += size + 2 * sizeof(size_t); // malloc's own share
	return tree_bytes > JSON_TREE_LIMIT_MIB * MIB ? NULL : malloc(size);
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
static char *find_object(char *text)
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
static void blank_out(char *text, char *object)
{
	for (; text < object; text++)
		*text = *text == '\n' ? '\n' : ' ';
	for (bool quoted = false; *text; text++) {
		if (*text == '"')
			quoted = !quoted;
		else if (quoted)
			text += *text == '\\' && text[1];
		else if (*text == '>' || *text == '\xc2')
			memset(text, ' ', blank_length(text));
	}
}

static struct error *check_rest(const char *text, char *rest, json_t **root)
{
	const char *second = find_object(rest);
	if (!second || !has_format(second))
		return NULL;
	int line = 1;
	for (; text < second; text++)
		line += *text == '\n';
	json_decref(*root);
	*root = NULL;
	return error_create(0, "is damaged at line %d: a second object follows the first", line);
}

static struct error *parse(char *text, size_t size, json_t **ret)
{
	json_error_t problem;
	tree_bytes = 0;
	json_set_alloc_funcs(allocate_within_limit, free);
	*ret = json_loadb(text, size,
			  JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL,
			  &problem);
	json_set_alloc_funcs(malloc, free);
	if (*ret)
		return check_rest(text, text + problem.position, ret);
	if (tree_bytes > JSON_TREE_LIMIT_MIB * MIB)
		return error_create(EFBIG, "needs more than the limit of %d MiB of memory",
				    JSON_TREE_LIMIT_MIB);
	switch (json_error_code(&problem)) {
	case json_error_premature_end_of_input:
		return error_create(0, "is cut short at line %d", problem.line);
	case json_error_invalid_utf8:
		return error_create(0, "is not UTF-8 or UTF-16 at line %d", problem.line);
	case json_error_null_character:
		return error_create(0, "has a NUL in a string at line %d", problem.line);
	default:
		return error_create(0, "is damaged at line %d, column %d: %s", problem.line,
				    problem.column, problem.text);
	}
}

static struct error *parse_file(struct bytes *bytes, json_t **ret)
{
	if (starts_with(bytes->at, "\177ELF"))
		return error_create(0, "is a program or a core file, not JSON");
	if (starts_with(bytes->at, "\x1f\x8b"))
		return error_create(0, "is compressed, and needs gunzip first");

	char *text = bytes->at, *end = text + bytes->size;
	while (starts_with(text, "\xef\xbb\xbf"))
		text += 3;
	const char *first = skip_blanks(text);
	if (first == end)
		return error_create(0, "is empty");
	// A code fence, a prompt or a whole ticket may surround it.
	char *object = find_object(text);
	if (object != first && !(object && has_format(object)))
		object = *first == '{' ? text : NULL;
	if (!object)
		return error_create(0, "is not a JSON object");
	blank_out(text, object);
	return parse(text, (size_t)(end - text), ret);
}

struct error *json_file_read(int fd, json_t **ret)
{
	struct bytes bytes = {.at = copy_string("")};
	struct error *error = read_all(fd, &bytes) ?: convert_utf16(&bytes) ?: parse_file(&bytes, ret);
	free(bytes.at);
	return error;
}
