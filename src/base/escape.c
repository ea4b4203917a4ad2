#include "base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistr.h>

enum { LONGEST_ESCAPE = sizeof("\\U000e0001") };

struct character {
	uint32_t code; // the byte itself when invalid
	size_t length;
	bool valid;
};

// Not mbrtowc(), which depends on the locale; that is often "C" on a server.
static struct character decode(const char *text)
{
	ucs4_t code = (unsigned char)*text;
	int length = code < 0x80 ? 1 : u8_strmbtouc(&code, (const uint8_t *)text);
	return length > 0 ? (struct character){code, (size_t)length, true}
			  : (struct character){(unsigned char)*text, 1, false};
}

static bool is_safe(struct character character)
{
	static const struct {
		uint32_t first, last;
	} unsafe[] = {
		{0x00, 0x1f},	    // C0 controls
		{0x7f, 0x9f},	    // DEL and C1 controls
		{0x061c, 0x061c},   // Arabic letter mark
		{0x200b, 0x200b},   // zero-width space
		{0x200e, 0x200f},   // direction marks
		{0x2028, 0x202e},   // line breaks, direction embeddings and overrides
		{0x2060, 0x206f},   // direction isolates and invisible operators
		{0xfeff, 0xfeff},   // byte order mark
		{0xfff9, 0xfffb},   // annotations
		{0xe0000, 0xe007f}, // tags
	};
	for (size_t i = 0; i < ARRAY_SIZE(unsafe) && character.code >= unsafe[i].first; i++)
		if (character.code <= unsafe[i].last)
			return false;
	return character.valid;
}

// Puts the terminal's form of the character at *text in out, moves on, and returns its length.
static size_t next_for_terminal(const char **text, char out[LONGEST_ESCAPE])
{
	const char *start = *text;
	struct character character = decode(start);
	*text += character.length;
	if (is_safe(character)) {
		memcpy(out, start, character.length);
		return character.length;
	}
	if (character.length == 1)
		return (size_t)snprintf(out, LONGEST_ESCAPE, "\\x%02x", character.code);
	if (character.code <= 0xffff)
		return (size_t)snprintf(out, LONGEST_ESCAPE, "\\u%04x", character.code);
	return (size_t)snprintf(out, LONGEST_ESCAPE, "\\U%08x", character.code);
}

char *escape_terminal_into(char *buffer, size_t size, const char *text)
{
	size_t used = 0;
	while (text && *text) {
		char piece[LONGEST_ESCAPE];
		size_t length = next_for_terminal(&text, piece);
		if (used + length >= size)
			break;
		memcpy(buffer + used, piece, length);
		used += length;
	}
	buffer[used] = '\0';
	return buffer;
}

char *escape_terminal(const char *text)
{
	size_t size = (text ? strlen(text) : 0) * strlen("\\x00") + 1;
	return escape_terminal_into(allocate(size, 1), size, text);
}

void escape_terminal_write(FILE *out, const char *text)
{
	AUTO_FREE char *safe = escape_terminal(text);
	fputs(safe, out);
}

static void write_json_escape(FILE *out, struct character character)
{
	uint32_t code = character.code;
	uint16_t units[2];
	if (!character.valid)
		fputs("\xef\xbf\xbd", out);
	else if (code == '"' || code == '\\')
		fprintf(out, "\\%c", (int)code);
	else
		for (int i = 0, count = u16_uctomb(units, code, 2); i < count; i++)
			fprintf(out, "\\u%04x", units[i]);
}

void escape_json_write(FILE *out, const char *text)
{
	if (!text) {
		fputs_unlocked("null", out);
		return;
	}
	putc_unlocked('"', out);
	const char *unwritten = text;
	while (*text) {
		struct character character = decode(text);
		if (*text == '"' || *text == '\\' || !is_safe(character)) {
			fwrite(unwritten, 1, (size_t)(text - unwritten), out);
			write_json_escape(out, character);
			unwritten = text + character.length;
		}
		text += character.length;
	}
	fputs_unlocked(unwritten, out);
	putc_unlocked('"', out);
}
